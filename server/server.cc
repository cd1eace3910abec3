#include "server/server.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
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
                                 .access = Access::kOpen,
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

std::string AddressesOf(const PortListener* listener) {
  if (listener == nullptr) return "off";
  return absl::StrJoin(listener->endpoints(), " ",
                       [](std::string* text, const Endpoint& endpoint) {
                         text->append(endpoint.ToString());
                       });
}

void LogSettings(const ServerOptions& options, const Runtime& runtime) {
  const Machine& machine = runtime.machine();
  const char* tls = options.tls.certificate.empty()   ? "off"
                    : options.tls.authorities.empty() ? "on"
                                                      : "mutual";
  Log(LogLevel::kInfo, absl::StrCat(kServerName, " ", ServerVersion()),
      {{"instruction_set", Runtime::InstructionSet()},
       {"tls", tls},
       {"token", options.token_file.empty() ? "off" : "on"},
       {"traces", options.tracing.url.empty() ? "off" : "on"}});
  Log(LogLevel::kInfo, "sized the pool",
      {{"threads", absl::StrCat(runtime.threads()), /*is_number=*/true},
       {"from",
        options.runtime.threads > 0 ? "--threads" : machine.cpus.source}});
  Log(LogLevel::kInfo, "set the memory budget",
      {{"bytes", absl::StrCat(runtime.memory_limit()), /*is_number=*/true},
       {"from", options.runtime.memory_limit ? "--memory-limit"
                                             : machine.memory_bytes.source}});
}

}  // namespace

// Each member uses only those before it.
struct Server::State {
  explicit State(const ServerOptions& options)
      : exit_timeout(options.exit_timeout_seconds), service(options) {}

  absl::Status Listen(const ServerOptions& options, int64_t open_files);
  absl::Status Load(const ServerOptions& options);

  const std::chrono::duration<double> exit_timeout;
  const HeapTrimmer trimmer;
  Service service;
  // Each is null if it is off.
  std::unique_ptr<PortListener> metrics;
  std::unique_ptr<PortListener> http;
  std::unique_ptr<PortListener> grpc;
  bool stopped = false;
};

absl::Status Server::State::Listen(const ServerOptions& options,
                                   int64_t open_files) {
  const auto listen = [&](Port port, const Listener& wanted, const char* name,
                          Protocol protocol,
                          std::unique_ptr<PortListener>& listener) {
    if (!wanted.on) return absl::OkStatus();
    PortListener::Options settings{
        .protocol = std::move(protocol),
        .max_connections =
            ConnectionLimit(port, open_files, service.runtime().machine()),
        .on_failure = [this] { service.ReportBroken(); }};
    if (port != Port::kMetrics) {
      settings.threads =
          CeilDiv(service.runtime().threads(), kPoolThreadsPerListener);
      settings.tls = [this] { return service.credentials().tls(); };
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
             HttpProtocol(service, {kMetricsRoute}), metrics));
  INLAY_RETURN_IF_ERROR(listen(Port::kHttp, options.http, "HTTP (--http-port)",
                               HttpProtocol(service, AllRoutes()), http));
  INLAY_RETURN_IF_ERROR(
      listen(Port::kGrpc, options.grpc, "gRPC (--grpc-port)",
             GrpcProtocol(service, AllMethods(), options.grpc_times), grpc));
  Log(LogLevel::kInfo, "listening",
      {{"http", AddressesOf(http.get())},
       {"grpc", AddressesOf(grpc.get())},
       {"metrics", AddressesOf(metrics.get())}});
  return absl::OkStatus();
}

absl::Status Server::State::Load(const ServerOptions& options) {
  INLAY_RETURN_IF_ERROR(
      service.loader().LoadFirst([&](const std::string& path) {
        return hub::LocalPath(path, options.models.settings.folder);
      }));
  service.set_starting(false);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  if (!options.http.on && !options.grpc.on)
    return Invalid("--allow-http and --allow-grpc are both false");
  const int64_t open_files = RaiseLimitOnOpenFiles();
  auto state = std::make_unique<State>(options);
  state->service.set_starting(true);
  INLAY_RETURN_IF_ERROR(state->service.credentials().Start());
  LogSettings(options, state->service.runtime());
  if (options.loads_before_listening)
    INLAY_RETURN_IF_ERROR(state->Load(options));
  INLAY_RETURN_IF_ERROR(state->Listen(options, open_files));
  if (!options.loads_before_listening)
    INLAY_RETURN_IF_ERROR(state->Load(options));

  if (state->metrics)
    Log(LogLevel::kInfo,
        absl::StrCat("serving metrics on http://",
                     state->metrics->endpoints()[0].ToString(), "/metrics"));
  if (state->http)
    Log(LogLevel::kInfo,
        "serving HTTP on " + state->http->endpoints()[0].ToString());
  if (state->grpc)
    Log(LogLevel::kInfo,
        "serving gRPC on " + state->grpc->endpoints()[0].ToString());
  Log(LogLevel::kInfo, "ready",
      {{"seconds", SecondsSince(start), /*is_number=*/true}});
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
        {{"requests", absl::StrCat(left), /*is_number=*/true}});
  }
  for (const auto& [name, model] : state_->service.repository().Index()) {
    for (const auto& [number, version] : model.versions) {
      if (version.model) version.model->servable->SaveCaches();
    }
  }
  state_->grpc.reset();
  state_->http.reset();
  if (const auto& exporter = state_->service.tracer().exporter)
    exporter->Stop();
}

Endpoint Server::http_endpoint() const { return state_->http->endpoints()[0]; }

Endpoint Server::grpc_endpoint() const { return state_->grpc->endpoints()[0]; }

}  // namespace inlay
