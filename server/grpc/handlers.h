// The protocol's calls. Inference is served by InferQueue; gRPC runs the others
// on threads of its own, where they may block.
#ifndef SERVER_GRPC_HANDLERS_H_
#define SERVER_GRPC_HANDLERS_H_

#include <grpcpp/server_context.h>

#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "proto/inference.grpc.pb.h"
#include "server/service.h"

namespace inlay {

grpc::Status ToGrpc(const absl::Status& status);

std::chrono::steady_clock::time_point DeadlineOf(
    const grpc::ServerContext& context);

// Empty if the call has no such header.
absl::string_view HeaderOf(const grpc::ServerContext& context,
                           const char* name);

// Inference is raw, so that a request is parsed only after it is screened.
using HandlersBase = inference::GRPCInferenceService::WithRawMethod_ModelInfer<
    inference::GRPCInferenceService::WithRawMethod_ModelStreamInfer<
        inference::GRPCInferenceService::Service>>;

class Handlers final : public HandlersBase {
 public:
  explicit Handlers(inlay::Service& service) : service_(service) {}

  inlay::Service& service() { return service_; }

  // Service::Screen, for this call.
  absl::Status Screen(const grpc::ServerContext& context,
                      int64_t message_bytes);

  // Screens and parses an inference request, and counts one that fails.
  absl::Status Read(const grpc::ServerContext& context,
                    grpc::ByteBuffer& message,
                    inference::ModelInferRequest& request);

 private:
  using Context = grpc::ServerContext;

  grpc::Status ServerLive(Context*, const inference::ServerLiveRequest*,
                          inference::ServerLiveResponse*) override;
  grpc::Status ServerReady(Context*, const inference::ServerReadyRequest*,
                           inference::ServerReadyResponse*) override;
  grpc::Status ModelReady(Context*, const inference::ModelReadyRequest*,
                          inference::ModelReadyResponse*) override;
  grpc::Status ServerMetadata(Context*, const inference::ServerMetadataRequest*,
                              inference::ServerMetadataResponse*) override;
  grpc::Status ModelMetadata(Context*, const inference::ModelMetadataRequest*,
                             inference::ModelMetadataResponse*) override;
  grpc::Status ModelConfig(Context*, const inference::ModelConfigRequest*,
                           inference::ModelConfigResponse*) override;
  grpc::Status ModelStatistics(Context*,
                               const inference::ModelStatisticsRequest*,
                               inference::ModelStatisticsResponse*) override;
  grpc::Status RepositoryIndex(Context*,
                               const inference::RepositoryIndexRequest*,
                               inference::RepositoryIndexResponse*) override;
  grpc::Status RepositoryModelLoad(
      Context*, const inference::RepositoryModelLoadRequest*,
      inference::RepositoryModelLoadResponse*) override;
  grpc::Status RepositoryModelUnload(
      Context*, const inference::RepositoryModelUnloadRequest*,
      inference::RepositoryModelUnloadResponse*) override;

  // Calls `handle` if the call passes screening.
  grpc::Status Screened(const Context& context,
                        const google::protobuf::Message& request,
                        absl::FunctionRef<absl::Status()> handle);

  // For a call that describes the model in `request`.
  template <typename Request, typename Response, typename Describe>
  grpc::Status Described(const Context& context, const Request& request,
                         Response& response, Describe describe);

  inlay::Service& service_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_HANDLERS_H_
