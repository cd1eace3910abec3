#include "server/server.h"

#include <prometheus/exposer.h>

#include <chrono>
#include <exception>
#include <utility>

#include "engine/tensor/status.h"
#include "server/grpc/grpc_server.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/names.h"
#include "server/repository.h"
#include "server/service.h"

namespace inlay {
namespace {

// With the time that gRPC then takes to close, this is within the ten seconds
// that `docker stop` waits.
constexpr std::chrono::seconds kDrainTimeout{8};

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

}  // namespace

// Each member uses only those before it.
struct Server::State {
  explicit State(const RuntimeOptions& options) : runtime(options) {}

  Runtime runtime;
  Repository repository;
  std::shared_ptr<Metrics> metrics;
  std::unique_ptr<Service> service;
  MetricsServer metrics_server;
  std::unique_ptr<GrpcServer> grpc_server;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  auto state = std::make_unique<State>(options.runtime);
  INLAY_ASSIGN_OR_RETURN(state->repository,
                         Repository::Load(options.path, state->runtime));
  state->metrics = std::make_shared<Metrics>(state->repository);
  state->service = std::make_unique<Service>(state->runtime, state->repository,
                                             *state->metrics);

  auto metrics_server =
      ServeMetrics({options.host, options.metrics_port}, state->metrics);
  if (!metrics_server.ok()) {
    return Annotate(metrics_server.status(), "metrics (--metrics-port)");
  }
  state->metrics_server = *std::move(metrics_server);
  auto grpc_server =
      GrpcServer::Start({options.host, options.grpc_port}, *state->service);
  if (!grpc_server.ok()) {
    return Annotate(grpc_server.status(), "gRPC (--grpc-port)");
  }
  state->grpc_server = *std::move(grpc_server);

  LogInfo(absl::StrCat(kServerName, " ", ServerVersion(), ", ",
                       Runtime::InstructionSet(),
                       ", threads: ", state->runtime.threads()));
  for (const ModelHandle& model : state->repository.models()) {
    LogInfo(absl::StrCat("loaded model ", Quote(model->name)));
  }
  LogInfo(absl::StrCat("serving metrics on http://",
                       state->metrics_server.endpoint.ToString(), "/metrics"));
  LogInfo(absl::StrCat("serving gRPC on ",
                       state->grpc_server->endpoint().ToString()));
  return std::unique_ptr<Server>(new Server(std::move(state)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() {
  state_->grpc_server->ReportStopping();
  state_->service->Drain(kDrainTimeout);
}

const Endpoint& Server::grpc_endpoint() const {
  return state_->grpc_server->endpoint();
}

}  // namespace inlay
