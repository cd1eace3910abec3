// Between the protocol's messages and the service's tensors.
#ifndef SERVER_GRPC_CODEC_H_
#define SERVER_GRPC_CODEC_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"
#include "proto/inference.pb.h"
#include "server/repository.h"

namespace inlay {

// Checks each input's name, datatype and contents; whether the shapes suit the
// model is the engine's to say. The tensors refer to the memory of `request`,
// unless their values had to be narrowed.
absl::StatusOr<std::vector<NamedTensor>> DecodeInputTensors(
    const inference::ModelInferRequest& request,
    absl::Span<const TensorSpec> specs);

// The names refer to the memory of `request`.
absl::StatusOr<std::vector<absl::string_view>> DecodeOutputNames(
    const inference::ModelInferRequest& request);

inference::ModelMetadataResponse EncodeMetadata(
    const Model& model, const std::vector<std::string>& versions);

inference::RepositoryIndexResponse EncodeIndex(
    const std::map<std::string, ModelStatus>& index, bool only_ready);

// Fills a response whose outputs are computed in place.
class ResponseWriter {
 public:
  explicit ResponseWriter(inference::ModelInferResponse& response)
      : response_(response) {}

  // Fails with RESOURCE_EXHAUSTED if the outputs outgrow a message.
  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes);

  // Describes `outputs`, whose elements are already in place. Fails likewise.
  absl::Status Complete(const Model& model, const std::string& id,
                        absl::Span<const NamedTensor> outputs);

 private:
  inference::ModelInferResponse& response_;
  size_t output_bytes_ = 0;
};

}  // namespace inlay

#endif  // SERVER_GRPC_CODEC_H_
