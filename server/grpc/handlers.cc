#include "server/grpc/handlers.h"

#include <string>

#include "engine/tensor/status.h"
#include "server/grpc/codec.h"
#include "server/names.h"
#include "server/version.h"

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

absl::Status Handlers::Screen(const Context& context, int64_t message_bytes) {
  const auto header = context.client_metadata().find("authorization");
  const grpc::string_ref value =
      header != context.client_metadata().end() ? header->second : "";
  return service_.Screen({value.data(), value.size()}, message_bytes);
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
    response->set_ready(service_.ready());
    return service_.repository()
        .Find(request->name(), request->version())
        .status();
  });
}

grpc::Status Handlers::ServerMetadata(
    Context* context, const inference::ServerMetadataRequest* request,
    inference::ServerMetadataResponse* response) {
  return Screened(*context, *request, [&] {
    response->set_name(kServerName);
    response->set_version(ServerVersion());
    response->add_extensions("model_repository");
    return absl::OkStatus();
  });
}

grpc::Status Handlers::ModelMetadata(
    Context* context, const inference::ModelMetadataRequest* request,
    inference::ModelMetadataResponse* response) {
  return Screened(*context, *request, [&] {
    const Repository& repository = service_.repository();
    const auto model = repository.Find(request->name(), request->version());
    if (model.ok()) {
      *response =
          EncodeMetadata(**model, repository.VersionsOf(request->name()));
    }
    return model.status();
  });
}

grpc::Status Handlers::RepositoryIndex(
    Context* context, const inference::RepositoryIndexRequest* request,
    inference::RepositoryIndexResponse* response) {
  return Screened(*context, *request, [&] {
    service_.loader().RefreshIndex();
    *response = EncodeIndex(service_.repository().Index(), request->ready());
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
