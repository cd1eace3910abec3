#include "server/server.h"

#include <prometheus/exposer.h>

#include <chrono>
#include <exception>
#include <utility>

#include "engine/tensor/status.h"
#include "server/credentials.h"
#include "server/grpc/grpc_server.h"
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
  std::unique_ptr<GrpcServer> grpc_server;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  INLAY_ASSIGN_OR_RETURN(const TlsFiles tls, ReadServerTls(options.tls));
  INLAY_ASSIGN_OR_RETURN(std::string token, ReadToken(options.token_file));
  auto state = std::make_unique<State>(options, std::move(token));
  Service& service = state->service;
  INLAY_RETURN_IF_ERROR(service.loader().LoadFirst());

  auto metrics_server =
      ServeMetrics({options.host, options.metrics_port}, service.metrics());
  if (!metrics_server.ok()) {
    return Annotate(metrics_server.status(), "metrics (--metrics-port)");
  }
  state->metrics_server = *std::move(metrics_server);
  auto grpc_server =
      GrpcServer::Start({options.host, options.grpc_port}, tls, service);
  if (!grpc_server.ok()) {
    return Annotate(grpc_server.status(), "gRPC (--grpc-port)");
  }
  state->grpc_server = *std::move(grpc_server);

  LogSettings(options, service.runtime());
  service.loader().Start();
  Log(LogLevel::kInfo,
      absl::StrCat("serving metrics on http://",
                   state->metrics_server.endpoint.ToString(), "/metrics"));
  Log(LogLevel::kInfo, absl::StrCat("serving gRPC on ",
                                    state->grpc_server->endpoint().ToString()));
  return std::unique_ptr<Server>(new Server(std::move(state)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() { Stop(); }

void Server::Stop() {
  if (!state_->grpc_server) return;
  state_->grpc_server->ReportStopping();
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
}

const Endpoint& Server::grpc_endpoint() const {
  return state_->grpc_server->endpoint();
}

}  // namespace inlay
