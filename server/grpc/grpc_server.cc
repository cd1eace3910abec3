#include "server/grpc/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <string>
#include <utility>

#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/grpc/handlers.h"
#include "server/grpc/health.h"
#include "server/grpc/infer_queue.h"
#include "server/grpc/library_log.h"

namespace inlay {
namespace {

// An idle client may never acknowledge the close, so the wait must be short.
constexpr std::chrono::seconds kCloseTimeout{1};

// A queue's thread only reads and parses, which for all but trivial models is
// far less work than the pool's.
constexpr int kPoolThreadsPerQueue = 4;

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const TlsFiles& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.authorities.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_key_cert_pairs = {{tls.key, tls.certificate}};
  options.pem_root_certs = tls.authorities;
  return grpc::SslServerCredentials(options);
}

// gRPC holds a whole message before anything can check its size. Past this much
// in all, it cancels calls.
int64_t ArrivingBytes(const Service& service) {
  // For the connections, and other calls.
  constexpr int64_t kLeastRoom = 64 << 20;
  return std::min<int64_t>(service.max_message_bytes(), kMaxMessageBytes) +
         std::max(kLeastRoom, service.queue_bytes() / 2);
}

}  // namespace

struct GrpcServer::State {
  explicit State(Service& service) : handlers(service), health(service) {}

  Handlers handlers;
  Health health;
  Endpoint endpoint;
  std::unique_ptr<grpc::Server> server;
  std::list<InferQueue> queues;
};

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const Endpoint& endpoint, const TlsFiles& tls, int connection_age_ms,
    Service& service) {
  auto state = std::make_unique<State>(service);
  INLAY_ASSIGN_OR_RETURN(state->endpoint, ResolveFreeEndpoint(endpoint));
  const std::string address = state->endpoint.ToString();

  CaptureGrpcLog();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // Otherwise two servers share a port, and each gets some of the requests.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  if (connection_age_ms > 0)
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               connection_age_ms);
  // The service applies the real limit, because gRPC's error cannot name a
  // flag.
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(ArrivingBytes(service)));
  builder.AddListeningPort(address, CredentialsOf(tls), &state->endpoint.port);
  builder.RegisterService(&state->handlers);
  builder.RegisterService(&state->health);
  for (int i = 0; i < service.runtime().threads(); i += kPoolThreadsPerQueue) {
    state->queues.emplace_back(builder.AddCompletionQueue(), state->handlers);
  }
  state->server = builder.BuildAndStart();
  if (state->server == nullptr) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  }
  for (InferQueue& queue : state->queues) queue.Start();
  return std::unique_ptr<GrpcServer>(new GrpcServer(std::move(state)));
}

GrpcServer::GrpcServer(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

GrpcServer::~GrpcServer() {
  state_->server->Shutdown(std::chrono::system_clock::now() + kCloseTimeout);
}

const Endpoint& GrpcServer::endpoint() const { return state_->endpoint; }

void GrpcServer::ReportStopping() { state_->health.ReportStopping(); }

}  // namespace inlay
