// The protocol's calls. Inference is served by InferQueue; gRPC runs the others
// on threads of its own, where they may block.
#ifndef SERVER_GRPC_HANDLERS_H_
#define SERVER_GRPC_HANDLERS_H_

#include <grpcpp/server_context.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "proto/inference.grpc.pb.h"
#include "server/service.h"

namespace inlay {

grpc::Status ToGrpc(const absl::Status& status);

// Inference is raw, so that a request is parsed only after it is screened.
using HandlersBase = inference::GRPCInferenceService::WithRawMethod_ModelInfer<
    inference::GRPCInferenceService::Service>;

class Handlers final : public HandlersBase {
 public:
  explicit Handlers(inlay::Service& service) : service_(service) {}

  inlay::Service& service() { return service_; }

  // Service::Screen, for this call.
  absl::Status Screen(const grpc::ServerContext& context,
                      int64_t message_bytes);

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

  inlay::Service& service_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_HANDLERS_H_
