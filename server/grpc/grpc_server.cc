#include "server/grpc/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "engine/tensor/status.h"
#include "proto/inference.grpc.pb.h"
#include "proto/wire.h"
#include "server/grpc/codec.h"
#include "server/names.h"

namespace inlay {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// An idle client may never acknowledge the close, so the wait must be short.
constexpr std::chrono::seconds kCloseTimeout{1};

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop trailers over 8 KiB, and a byte may be sent as three.
  constexpr size_t kMaxStatusBytes = 2048;
  return {static_cast<grpc::StatusCode>(status.code()),
          Abridge(status.message(), kMaxStatusBytes)};
}

std::chrono::steady_clock::time_point SteadyDeadline(const Context& context) {
  // gRPC gives "none" as the latest time there is, which the sum would
  // overflow.
  constexpr std::chrono::years kForever{1};
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > kForever ? std::chrono::steady_clock::time_point::max()
                         : std::chrono::steady_clock::now() + left;
}

// Deletes itself when gRPC is done with it, which is after Succeed or Fail.
class InferReactor final : public Reactor, public InferCall {
 public:
  InferReactor(const Context& context,
               const inference::ModelInferRequest& request,
               inference::ModelInferResponse& response)
      : request_(request),
        response_(response),
        deadline_(SteadyDeadline(context)) {}

  const std::string& model_name() const override {
    return request_.model_name();
  }
  const std::string& model_version() const override {
    return request_.model_version();
  }
  const std::string& id() const override { return request_.id(); }
  std::chrono::steady_clock::time_point deadline() const override {
    return deadline_;
  }
  std::atomic<bool>& cancelled() override { return cancelled_; }

  absl::StatusOr<std::vector<absl::string_view>> RequestedOutputs()
      const override {
    return DecodeOutputNames(request_);
  }
  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const override {
    return DecodeInputTensors(request_, specs);
  }
  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes) override {
    return response_.AllocateOutput(position, bytes);
  }

  void Succeed(const Model& model,
               absl::Span<const NamedTensor> outputs) override {
    Finish(ToGrpc(response_.Complete(model, request_.id(), outputs)));
  }
  void Fail(const absl::Status& status) override { Finish(ToGrpc(status)); }

 private:
  void OnCancel() override { cancelled_ = true; }
  void OnDone() override { delete this; }

  const inference::ModelInferRequest& request_;
  ResponseWriter response_;
  const std::chrono::steady_clock::time_point deadline_;
  std::atomic<bool> cancelled_ = false;
};

// These run on gRPC's threads, so none may block or compute.
class Handlers final : public inference::GRPCInferenceService::CallbackService {
 public:
  explicit Handlers(inlay::Service& service) : service_(service) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest*,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Reply(context);
  }

  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest*,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(service_.ready());
    return Reply(context);
  }

  Reactor* ModelReady(Context* context,
                      const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* response) override {
    const auto model =
        service_.repository().Find(request->name(), request->version());
    response->set_ready(service_.ready());
    return Reply(context, model.status());
  }

  Reactor* ServerMetadata(
      Context* context, const inference::ServerMetadataRequest*,
      inference::ServerMetadataResponse* response) override {
    response->set_name(kServerName);
    response->set_version(ServerVersion());
    return Reply(context);
  }

  Reactor* ModelMetadata(Context* context,
                         const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* response) override {
    const auto model =
        service_.repository().Find(request->name(), request->version());
    if (model.ok()) *response = EncodeMetadata(**model);
    return Reply(context, model.status());
  }

  Reactor* ModelInfer(Context* context,
                      const inference::ModelInferRequest* request,
                      inference::ModelInferResponse* response) override {
    auto* call = new InferReactor(*context, *request, *response);
    service_.Infer(*call);
    return call;
  }

 private:
  static Reactor* Reply(Context* context, const absl::Status& status = {}) {
    Reactor* reactor = context->DefaultReactor();
    reactor->Finish(ToGrpc(status));
    return reactor;
  }

  inlay::Service& service_;
};

}  // namespace

struct GrpcServer::State {
  explicit State(Service& service) : handlers(service) {}

  Handlers handlers;
  Endpoint endpoint;
  std::unique_ptr<grpc::Server> server;
};

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const Endpoint& endpoint, Service& service) {
  auto state = std::make_unique<State>(service);
  INLAY_ASSIGN_OR_RETURN(state->endpoint, ResolveFreeEndpoint(endpoint));
  const std::string address = state->endpoint.ToString();

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // Otherwise two servers share a port, and each gets some of the requests.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(),
                           &state->endpoint.port);
  builder.RegisterService(&state->handlers);
  state->server = builder.BuildAndStart();
  if (state->server == nullptr) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  }
  state->server->GetHealthCheckService()->SetServingStatus(
      inference::GRPCInferenceService::service_full_name(), true);
  return std::unique_ptr<GrpcServer>(new GrpcServer(std::move(state)));
}

GrpcServer::GrpcServer(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

GrpcServer::~GrpcServer() {
  state_->server->Shutdown(std::chrono::system_clock::now() + kCloseTimeout);
}

const Endpoint& GrpcServer::endpoint() const { return state_->endpoint; }

void GrpcServer::ReportStopping() {
  state_->server->GetHealthCheckService()->Shutdown();
}

}  // namespace inlay
