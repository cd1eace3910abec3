// The protocol's gRPC methods.
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/status.h"
#include "proto/inference.pb.h"
#include "server/grpc/unary_call.h"
#include "server/kserve/api.h"
#include "server/kserve/control.h"
#include "server/kserve/descriptions.h"
#include "server/kserve/grpc_infer.h"
#include "server/kserve/settings.h"

namespace inlay::kserve {
namespace {

namespace pb = inference;

absl::StatusOr<pb::ServerLiveResponse> ServerLive(
    Service& service, const pb::ServerLiveRequest&) {
  pb::ServerLiveResponse response;
  response.set_live(service.live());
  return response;
}

absl::StatusOr<pb::ServerReadyResponse> ServerReady(
    Service& service, const pb::ServerReadyRequest&) {
  pb::ServerReadyResponse response;
  response.set_ready(service.ready());
  return response;
}

absl::StatusOr<pb::ModelReadyResponse> ModelReady(
    Service& service, const pb::ModelReadyRequest& request) {
  pb::ModelReadyResponse response;
  response.set_ready(
      !service.starting() && !service.stopping() &&
      service.repository().Find(request.name(), request.version()).ok());
  return response;
}

absl::StatusOr<pb::ServerMetadataResponse> ServerMetadata(
    Service& service, const pb::ServerMetadataRequest&) {
  return DescribeServer(service);
}

template <typename Request, auto kDescribe>
auto Described(Service& service, const Request& request)
    -> decltype(kDescribe(service, "", "")) {
  return kDescribe(service, request.name(), request.version());
}

absl::StatusOr<pb::RepositoryIndexResponse> RepositoryIndex(
    Service& service, const pb::RepositoryIndexRequest& request) {
  return DescribeIndex(service, request.ready());
}

// KServe's clients send the name in the field that Triton's use for the
// repository.
template <typename Request>
const std::string& ModelName(const Request& request) {
  return request.model_name().empty() ? request.repository_name()
                                      : request.model_name();
}

absl::StatusOr<pb::RepositoryModelLoadResponse> RepositoryModelLoad(
    Service& service, const pb::RepositoryModelLoadRequest& request) {
  LoadCall call = {.model = ModelName(request)};
  for (const auto& [key, value] : request.parameters())
    call.AddParameter(key, value.has_string_param()
                               ? std::optional(value.string_param())
                               : std::nullopt);
  INLAY_RETURN_IF_ERROR(call.Run(service));
  pb::RepositoryModelLoadResponse response;
  response.set_model_name(ModelName(request));
  response.set_is_loaded(true);
  return response;
}

absl::StatusOr<pb::RepositoryModelUnloadResponse> RepositoryModelUnload(
    Service& service, const pb::RepositoryModelUnloadRequest& request) {
  const auto members = request.parameters().find(kUnloadMembers);
  INLAY_RETURN_IF_ERROR(service.loader().Unload(
      ModelName(request),
      members != request.parameters().end() && members->second.bool_param()));
  pb::RepositoryModelUnloadResponse response;
  response.set_model_name(ModelName(request));
  response.set_is_unloaded(true);
  return response;
}

constexpr Method kMethods[] = {
    {.service = kService,
     .name = "ModelInfer",
     .open = OpenInferenceCall,
     .kind = CallKind::kInference},
    {.service = kService,
     .name = "ModelStreamInfer",
     .open = OpenInferenceCall,
     .kind = CallKind::kInference,
     .many_requests = true},
    {.service = kService,
     .name = "ServerLive",
     .open = Unary<ServerLive>,
     .access = Access::kOpen},
    {.service = kService,
     .name = "ServerReady",
     .open = Unary<ServerReady>,
     .access = Access::kOpen},
    {.service = kService,
     .name = "ModelReady",
     .open = Unary<ModelReady>,
     .access = Access::kToken},
    {.service = kService,
     .name = "ServerMetadata",
     .open = Unary<ServerMetadata>,
     .access = Access::kToken},
    {.service = kService,
     .name = "ModelMetadata",
     .open = Unary<Described<pb::ModelMetadataRequest, DescribeModel>>},
    {.service = kService,
     .name = "ModelConfig",
     .open = Unary<Described<pb::ModelConfigRequest, DescribeConfig>>},
    {.service = kService,
     .name = "ModelStatistics",
     .open = Unary<Described<pb::ModelStatisticsRequest, DescribeStatistics>>},
    {.service = kService,
     .name = "RepositoryIndex",
     .open = Unary<RepositoryIndex>,
     .access = Access::kToken,
     .pool = &Service::background},
    {.service = kService,
     .name = "RepositoryModelLoad",
     .open = Unary<RepositoryModelLoad>,
     .pool = &Service::loading_pool},
    {.service = kService,
     .name = "RepositoryModelUnload",
     .open = Unary<RepositoryModelUnload>,
     .pool = &Service::loading_pool},
    {.service = kService,
     .name = "TraceSetting",
     .open = Unary<TraceSetting>,
     .access = Access::kToken},
    {.service = kService,
     .name = "LogSettings",
     .open = Unary<LogSettings>,
     .access = Access::kToken},
    {.service = kService,
     .name = "ModelProfile",
     .open = Unary<DescribeProfile>,
     .pool = &Service::loading_pool},
};

}  // namespace

absl::Span<const Method> Methods() { return kMethods; }

}  // namespace inlay::kserve
