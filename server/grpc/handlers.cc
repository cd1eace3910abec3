#include "server/grpc/handlers.h"

#include <string>

#include "engine/tensor/status.h"
#include "server/names.h"
#include "server/protocol/descriptions.h"

namespace inlay {
namespace {

// KServe's clients send the name in the field that Triton's use for the
// repository.
template <typename Request>
const std::string& ModelName(const Request& request) {
  return request.model_name().empty() ? request.repository_name()
                                      : request.model_name();
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop trailers over 8 KiB, and a byte may be sent as three.
  constexpr size_t kMaxStatusBytes = 2048;
  return {static_cast<grpc::StatusCode>(status.code()),
          Abridge(status.message(), kMaxStatusBytes)};
}

std::chrono::steady_clock::time_point DeadlineOf(
    const grpc::ServerContext& context) {
  using Clock = std::chrono::steady_clock;
  // gRPC gives "none" as the latest time there is, which the sum would
  // overflow.
  constexpr std::chrono::years kForever{1};
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > kForever ? Clock::time_point::max() : Clock::now() + left;
}

absl::string_view HeaderOf(const grpc::ServerContext& context,
                           const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

absl::Status Handlers::Screen(const Context& context, int64_t message_bytes) {
  return service_.Screen(HeaderOf(context, "authorization"), message_bytes);
}

absl::Status Handlers::Read(const Context& context, grpc::ByteBuffer& message,
                            inference::ModelInferRequest& request) {
  absl::Status status = Screen(context, message.Length());
  if (status.ok() &&
      !grpc::SerializationTraits<inference::ModelInferRequest>::Deserialize(
           &message, &request)
           .ok()) {
    status = Invalid("the message is not a valid ModelInferRequest");
  }
  if (!status.ok()) service_.CountUnread(status);
  return status;
}

template <typename Request, typename Response, typename Describe>
grpc::Status Handlers::Described(const Context& context, const Request& request,
                                 Response& response, Describe describe) {
  return Screened(context, request, [&] {
    INLAY_ASSIGN_OR_RETURN(
        response,
        describe(service_.repository(), request.name(), request.version()));
    return absl::OkStatus();
  });
}

grpc::Status Handlers::Screened(const Context& context,
                                const google::protobuf::Message& request,
                                absl::FunctionRef<absl::Status()> handle) {
  const absl::Status screened = Screen(context, request.ByteSizeLong());
  return ToGrpc(screened.ok() ? handle() : screened);
}

grpc::Status Handlers::ServerLive(Context*, const inference::ServerLiveRequest*,
                                  inference::ServerLiveResponse* response) {
  response->set_live(true);
  return grpc::Status::OK;
}

grpc::Status Handlers::ServerReady(Context*,
                                   const inference::ServerReadyRequest*,
                                   inference::ServerReadyResponse* response) {
  response->set_ready(service_.ready());
  return grpc::Status::OK;
}

grpc::Status Handlers::ModelReady(Context* context,
                                  const inference::ModelReadyRequest* request,
                                  inference::ModelReadyResponse* response) {
  return Screened(*context, *request, [&] {
    response->set_ready(!service_.stopping());
    return service_.repository()
        .Find(request->name(), request->version())
        .status();
  });
}

grpc::Status Handlers::ServerMetadata(
    Context* context, const inference::ServerMetadataRequest* request,
    inference::ServerMetadataResponse* response) {
  return Screened(*context, *request, [&] {
    *response = DescribeServer();
    return absl::OkStatus();
  });
}

grpc::Status Handlers::ModelMetadata(
    Context* context, const inference::ModelMetadataRequest* request,
    inference::ModelMetadataResponse* response) {
  return Described(*context, *request, *response, DescribeModel);
}

grpc::Status Handlers::ModelConfig(Context* context,
                                   const inference::ModelConfigRequest* request,
                                   inference::ModelConfigResponse* response) {
  return Described(*context, *request, *response, DescribeConfig);
}

grpc::Status Handlers::ModelStatistics(
    Context* context, const inference::ModelStatisticsRequest* request,
    inference::ModelStatisticsResponse* response) {
  return Described(*context, *request, *response, DescribeStatistics);
}

grpc::Status Handlers::RepositoryIndex(
    Context* context, const inference::RepositoryIndexRequest* request,
    inference::RepositoryIndexResponse* response) {
  return Screened(*context, *request, [&] {
    *response = DescribeIndex(service_, request->ready());
    return absl::OkStatus();
  });
}

grpc::Status Handlers::RepositoryModelLoad(
    Context* context, const inference::RepositoryModelLoadRequest* request,
    inference::RepositoryModelLoadResponse* response) {
  return Screened(*context, *request, [&] {
    // Those that Triton has replace the model's configuration or its files.
    if (!request->parameters().empty()) {
      return Unsupported("the parameter ",
                         Quote(request->parameters().begin()->first),
                         " is not supported");
    }
    response->set_model_name(ModelName(*request));
    response->set_is_loaded(true);
    return service_.loader().Load(ModelName(*request));
  });
}

grpc::Status Handlers::RepositoryModelUnload(
    Context* context, const inference::RepositoryModelUnloadRequest* request,
    inference::RepositoryModelUnloadResponse* response) {
  return Screened(*context, *request, [&] {
    response->set_model_name(ModelName(*request));
    response->set_is_unloaded(true);
    return service_.loader().Unload(ModelName(*request));
  });
}

}  // namespace inlay
