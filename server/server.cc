#include "server/server.h"

#include <prometheus/exposer.h>

#include <chrono>
#include <exception>
#include <utility>

#include "engine/tensor/status.h"
#include "server/credentials.h"
#include "server/grpc/grpc_server.h"
#include "server/http/http_server.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/service.h"
#include "server/version.h"

namespace inlay {
namespace {

struct MetricsServer {
  Endpoint endpoint;
  std::unique_ptr<prometheus::Exposer> exposer;
};

absl::StatusOr<MetricsServer> ServeMetrics(
    const Endpoint& wanted, const std::shared_ptr<Metrics>& metrics) {
  MetricsServer server;
  INLAY_ASSIGN_OR_RETURN(server.endpoint, ResolveFreeEndpoint(wanted));
  try {
    server.exposer =
        std::make_unique<prometheus::Exposer>(server.endpoint.ToString());
  } catch (const std::exception& error) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", server.endpoint.ToString(), ": ", error.what()));
  }
  server.exposer->RegisterCollectable(metrics);
  server.endpoint.port = server.exposer->GetListeningPorts().front();
  return server;
}

absl::StatusOr<TlsFiles> ReadServerTls(const TlsFiles& paths) {
  if (paths.certificate.empty() != paths.key.empty() ||
      (paths.certificate.empty() && !paths.authorities.empty())) {
    return Invalid("TLS needs both --tls-cert and --tls-key");
  }
  return ReadTlsFiles(paths);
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
  State(const ServerOptions& options, std::string token)
      : exit_timeout(options.exit_timeout_seconds),
        service(options, std::move(token)) {}

  const std::chrono::duration<double> exit_timeout;
  Service service;
  MetricsServer metrics_server;
  // Each is null if it is off.
  std::unique_ptr<HttpServer> http_server;
  std::unique_ptr<GrpcServer> grpc_server;
  bool stopped = false;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  if (!options.http.on && !options.grpc.on)
    return Invalid("--allow-http and --allow-grpc are both false");
  INLAY_ASSIGN_OR_RETURN(const TlsFiles tls, ReadServerTls(options.tls));
  INLAY_ASSIGN_OR_RETURN(std::string token, ReadToken(options.token_file));
  auto state = std::make_unique<State>(options, std::move(token));
  Service& service = state->service;
  INLAY_RETURN_IF_ERROR(service.loader().LoadFirst());

  const auto listen = [&](const Listener& listener, const char* name,
                          auto& server, const auto& start) {
    if (!listener.on) return absl::OkStatus();
    auto started = start(Endpoint{
        listener.host.empty() ? options.host : listener.host, listener.port});
    if (!started.ok()) return Annotate(started.status(), name);
    server = *std::move(started);
    return absl::OkStatus();
  };
  INLAY_RETURN_IF_ERROR(listen(
      options.metrics, "metrics (--metrics-port)", state->metrics_server,
      [&](const Endpoint& at) { return ServeMetrics(at, service.metrics()); }));
  INLAY_RETURN_IF_ERROR(listen(
      options.http, "HTTP (--http-port)", state->http_server,
      [&](const Endpoint& at) { return HttpServer::Start(at, tls, service); }));
  INLAY_RETURN_IF_ERROR(listen(options.grpc, "gRPC (--grpc-port)",
                               state->grpc_server, [&](const Endpoint& at) {
                                 return GrpcServer::Start(
                                     at, tls, options.grpc_connection_age_ms,
                                     service);
                               }));

  LogSettings(options, service.runtime());
  service.loader().Start();
  if (options.metrics.on)
    Log(LogLevel::kInfo,
        absl::StrCat("serving metrics on http://",
                     state->metrics_server.endpoint.ToString(), "/metrics"));
  if (options.http.on)
    Log(LogLevel::kInfo,
        "serving HTTP on " + state->http_server->endpoint().ToString());
  if (options.grpc.on)
    Log(LogLevel::kInfo,
        "serving gRPC on " + state->grpc_server->endpoint().ToString());
  return std::unique_ptr<Server>(new Server(std::move(state)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() { Stop(); }

void Server::Stop() {
  if (std::exchange(state_->stopped, true)) return;
  if (state_->grpc_server) state_->grpc_server->ReportStopping();
  if (const int64_t left = state_->service.Drain(state_->exit_timeout)) {
    Log(LogLevel::kWarning,
        "cancelling what is unfinished (--exit-timeout-secs)",
        {{"requests", absl::StrCat(left)}});
  }
  // The process may end without destroying its models.
  for (const auto& [name, model] : state_->service.repository().Index()) {
    for (const auto& [number, version] : model.versions) {
      if (version.model) version.model->session->KeepShapes();
    }
  }
  state_->grpc_server.reset();
  state_->http_server.reset();
}

const Endpoint& Server::grpc_endpoint() const {
  return state_->grpc_server->endpoint();
}

}  // namespace inlay
