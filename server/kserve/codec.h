// Between the protocol's messages and the service's tensors.
#ifndef SERVER_KSERVE_CODEC_H_
#define SERVER_KSERVE_CODEC_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"
#include "proto/inference.pb.h"
#include "server/kserve/shared_tensors.h"
#include "server/service/infer_call.h"

namespace inlay::kserve {

// Checks each input's name, datatype and contents; whether the shapes suit the
// model is the servable's to say. The tensors refer to the memory of `request`,
// unless their values had to be converted.
absl::StatusOr<std::vector<NamedTensor>> DecodeInputTensors(
    const inference::ModelInferRequest& request, const SharedTensors& shared,
    absl::Span<const TensorSpec> specs);

// The value of a parameter that is a whole number, and not negative.
absl::StatusOr<uint64_t> DecodeCount(const std::string& name,
                                     const inference::InferParameter& value);

// The names refer to the memory of `request`.
absl::StatusOr<std::vector<RequestedOutput>> DecodeRequestedOutputs(
    const inference::ModelInferRequest& request);

// Those that the service does not know are left to the servable, unless their
// names are reserved.
absl::StatusOr<RequestParameters> DecodeParameters(
    const inference::ModelInferRequest& request);

// None if it is missing or wrong.
SequenceId DecodeSequenceId(const inference::ModelInferRequest& request);

// Fills a response whose outputs are computed in place.
class ResponseWriter {
 public:
  // Fails with RESOURCE_EXHAUSTED if the outputs outgrow a message.
  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes);
  void FreeOutputs();

  // Describes `outputs`, whose elements are already in place. Fails likewise.
  // Either way, the writer is left empty.
  absl::StatusOr<inference::ModelInferResponse> Complete(
      const Model& model, const std::string& id,
      absl::Span<const ReplyOutput> outputs);

 private:
  inference::ModelInferResponse response_;
  size_t output_bytes_ = 0;
};

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_CODEC_H_
