// A model's inputs and outputs as its clients see them: its servable's
// signature, as its config has chosen, ordered and reshaped it.
#ifndef SERVER_MODEL_CLIENT_SIGNATURE_H_
#define SERVER_MODEL_CLIENT_SIGNATURE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inlay/tensor.h"

namespace inlay {

// Ties one of a client's tensors to one of the model's.
struct Binding {
  size_t index;  // Among the servable's inputs, or its outputs.
  // Whether a config gave its shape. If not, the servable checks it.
  bool declared = false;
  // The model's shape, if it differs. Its open axes take the client's in order.
  std::optional<Shape> reshape;
  // Whether no config asked for that, so that an input may have either shape.
  bool takes_own_shape = false;
  std::vector<std::string> labels;
};

// The two lists match.
struct BoundTensors {
  std::vector<TensorSpec> specs;
  std::vector<Binding> bindings;
};

struct ClientSignature {
  // Checks a client's tensors and gives them the model's shapes. Returns the
  // size of their batch, which is 1 if there is no batch axis.
  absl::StatusOr<int64_t> ToModel(std::vector<NamedTensor>& tensors) const;

  // The model's result for outputs.specs[output], in the client's shape.
  absl::StatusOr<Tensor> ToClient(size_t output, const Tensor& tensor) const;

  BoundTensors inputs;
  BoundTensors outputs;
  bool batched = false;  // Whether every tensor's first axis is the batch.
  // If a config set one. All inputs' batches must then be equal.
  std::optional<int64_t> max_batch;
};

// With -1 for an open axis, and one such axis for an open rank, which is the
// nearest that the protocol can say.
Shape SizesOf(const TensorSpec& spec);

// Whether two shapes agree wherever neither is open.
bool Agree(IntSpan a, IntSpan b);

}  // namespace inlay

#endif  // SERVER_MODEL_CLIENT_SIGNATURE_H_
