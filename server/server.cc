#include "server/server.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "server/apis.h"
#include "server/base/heap.h"
#include "server/base/log.h"
#include "server/base/version.h"
#include "server/grpc/protocol.h"
#include "server/http/connection.h"
#include "server/hub/hub.h"
#include "server/metrics/metrics.h"
#include "server/net/listener.h"
#include "server/service/service.h"

namespace inlay {
namespace {

void GetMetrics(Service& service, HttpRequest /*request*/, Respond respond) {
  respond(
      HttpReply{.body = service.metrics().Text(),
                .content_type = "text/plain; version=0.0.4; charset=utf-8"});
}

// A scrape is never refused. Its port has few connections.
constexpr Route kMetricsRoute = {.method = "GET",
                                 .pattern = "/metrics",
                                 .handler = GetMetrics,
                                 .needs_token = false,
                                 .charges_reply = false};

// A listener's thread only reads and parses, which for all but trivial models
// is far less work than the pool's.
constexpr int kPoolThreadsPerListener = 4;

// Returns the limit.
int64_t RaiseLimitOnOpenFiles() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{files.rlim_max, files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min<rlim_t>(files.rlim_cur, INT32_MAX);
}

// Each port has its own, so that one that is crowded leaves the others alone.
// Over a sixth of the descriptors are left for files.
int64_t ConnectionLimit(Port port, int64_t open_files, const Machine& machine) {
  if (port == Port::kMetrics)
    return std::clamp<int64_t>(open_files / 16, 1, 64);
  // One takes up to a tenth of this in buffers that no budget counts.
  constexpr int64_t kMemoryPerConnection = 1 << 20;
  return std::clamp<int64_t>(
      std::min(open_files * 3 / 8,
               machine.memory_bytes.amount / kMemoryPerConnection),
      1, 10'000);
}

void LogSettings(const ServerOptions& options, const Runtime& runtime) {
  const Machine& machine = runtime.machine();
  const char* tls = options.tls.certificate.empty()   ? "off"
                    : options.tls.authorities.empty() ? "on"
                                                      : "mutual";
  Log(LogLevel::kInfo, absl::StrCat(kServerName, " ", ServerVersion()),
      {{"instruction_set", Runtime::InstructionSet()},
       {"tls", tls},
       {"token", options.token_file.empty() ? "off" : "on"}});
  Log(LogLevel::kInfo, "sized the pool",
      {{"threads", absl::StrCat(runtime.threads())},
       {"from",
        options.runtime.threads > 0 ? "--threads" : machine.cpus.source}});
  Log(LogLevel::kInfo, "set the memory budget",
      {{"bytes", absl::StrCat(runtime.memory_limit())},
       {"from", options.runtime.memory_limit ? "--memory-limit"
                                             : machine.memory_bytes.source}});
}

}  // namespace

// Each member uses only those before it.
struct Server::State {
  explicit State(const ServerOptions& options)
      : exit_timeout(options.exit_timeout_seconds), service(options) {}

  const std::chrono::duration<double> exit_timeout;
  const HeapTrimmer trimmer;
  Service service;
  // Each is null if it is off.
  std::unique_ptr<PortListener> metrics;
  std::unique_ptr<PortListener> http;
  std::unique_ptr<PortListener> grpc;
  bool stopped = false;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  if (!options.http.on && !options.grpc.on)
    return Invalid("--allow-http and --allow-grpc are both false");
  const int64_t open_files = RaiseLimitOnOpenFiles();
  ServerOptions local = options;
  for (std::string& path : local.models.paths) {
    INLAY_ASSIGN_OR_RETURN(
        const std::string found,
        hub::LocalPath(path, options.models.settings.folder));
    if (found != path) local.models.snapshots.push_back(path = found);
  }
  auto state = std::make_unique<State>(local);
  Service& service = state->service;
  INLAY_RETURN_IF_ERROR(service.credentials().Start());
  INLAY_RETURN_IF_ERROR(service.loader().LoadFirst());

  const auto listen = [&](Port port, const Listener& wanted, const char* name,
                          Protocol protocol,
                          std::unique_ptr<PortListener>& listener) {
    if (!wanted.on) return absl::OkStatus();
    PortListener::Options settings{
        .protocol = std::move(protocol),
        .max_connections =
            ConnectionLimit(port, open_files, service.runtime().machine()),
        .on_failure = [&service] { service.ReportBroken(); }};
    if (port != Port::kMetrics) {
      settings.threads =
          CeilDiv(service.runtime().threads(), kPoolThreadsPerListener);
      settings.tls = [&service] { return service.credentials().tls(); };
    }
    auto started = PortListener::Start(
        {wanted.host.empty() ? options.host : wanted.host, wanted.port},
        std::move(settings), service.metrics().connections(port));
    if (!started.ok()) return Annotate(started.status(), name);
    listener = *std::move(started);
    return absl::OkStatus();
  };
  INLAY_RETURN_IF_ERROR(
      listen(Port::kMetrics, options.metrics, "metrics (--metrics-port)",
             HttpProtocol(service, {kMetricsRoute}), state->metrics));
  INLAY_RETURN_IF_ERROR(listen(Port::kHttp, options.http, "HTTP (--http-port)",
                               HttpProtocol(service, AllRoutes()),
                               state->http));
  INLAY_RETURN_IF_ERROR(listen(
      Port::kGrpc, options.grpc, "gRPC (--grpc-port)",
      GrpcProtocol(service, AllMethods(), options.grpc_times), state->grpc));

  LogSettings(options, service.runtime());
  service.loader().Start();
  if (options.metrics.on)
    Log(LogLevel::kInfo,
        absl::StrCat("serving metrics on http://",
                     state->metrics->endpoint().ToString(), "/metrics"));
  if (options.http.on)
    Log(LogLevel::kInfo,
        "serving HTTP on " + state->http->endpoint().ToString());
  if (options.grpc.on)
    Log(LogLevel::kInfo,
        "serving gRPC on " + state->grpc->endpoint().ToString());
  return std::unique_ptr<Server>(new Server(std::move(state)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() { Stop(); }

void Server::ReloadCredentials() { state_->service.credentials().Reload(); }

void Server::Stop() {
  if (std::exchange(state_->stopped, true)) return;
  if (const int64_t left = state_->service.Drain(state_->exit_timeout)) {
    Log(LogLevel::kWarning,
        "cancelling what is unfinished (--exit-timeout-secs)",
        {{"requests", absl::StrCat(left)}});
  }
  for (const auto& [name, model] : state_->service.repository().Index()) {
    for (const auto& [number, version] : model.versions) {
      if (version.model) version.model->servable->SaveCaches();
    }
  }
  state_->grpc.reset();
  state_->http.reset();
}

const Endpoint& Server::http_endpoint() const {
  return state_->http->endpoint();
}

const Endpoint& Server::grpc_endpoint() const {
  return state_->grpc->endpoint();
}

}  // namespace inlay
