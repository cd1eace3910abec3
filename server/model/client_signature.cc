#include "server/model/client_signature.h"

#include <algorithm>

#include "engine/tensor/status.h"
#include "server/base/names.h"

namespace inlay {
namespace {

// `tensor` agrees with `from`, which has as many open axes as `to`, and the
// same product of the rest.
Tensor Reshaped(const Tensor& tensor, IntSpan from, Shape to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != Dim::kAny) continue;
    open = std::find(open, to.end(), Dim::kAny);
    *open = tensor.shape()[axis];
  }
  return tensor.Reshaped(std::move(to));
}

absl::Status Fit(const TensorSpec& spec, const Binding& binding,
                 Tensor& tensor) {
  if (!binding.declared) {
    // Triton's clients send a scalar as a list of one.
    if (spec.dims && spec.dims->empty() && tensor.shape() == Shape{1})
      tensor = tensor.Reshaped({});
    return absl::OkStatus();
  }
  if (binding.takes_own_shape && binding.reshape &&
      Agree(*binding.reshape, tensor.shape()))
    return absl::OkStatus();
  const Shape sizes = SizesOf(spec);
  if (!Agree(sizes, tensor.shape())) {
    return Invalid("input ", Quote(spec.name), ": expected shape ",
                   ShapeString(sizes), ", got ", ShapeString(tensor.shape()));
  }
  if (binding.reshape) tensor = Reshaped(tensor, sizes, *binding.reshape);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> ClientSignature::ToModel(
    std::vector<NamedTensor>& tensors) const {
  std::optional<int64_t> batch;
  for (auto& [name, tensor] : tensors) {
    INLAY_ASSIGN_OR_RETURN(const size_t input,
                           FindTensor(inputs.specs, name, "input"));
    INLAY_RETURN_IF_ERROR(
        Fit(inputs.specs[input], inputs.bindings[input], tensor));
    if (!batched || tensor.shape().empty()) continue;
    const int64_t size = tensor.shape()[0];
    if (max_batch && size > *max_batch) {
      return Invalid("input ", Quote(name), ": expected a batch of at most ",
                     *max_batch, ", got ", size);
    }
    if (max_batch && size != batch.value_or(size)) {
      return Invalid("input ", Quote(name), ": expected a batch of ", *batch,
                     " like the others, got ", size);
    }
    batch = batch.value_or(size);
  }
  return batch.value_or(1);
}

absl::StatusOr<Tensor> ClientSignature::ToClient(size_t output,
                                                 const Tensor& tensor) const {
  const std::optional<Shape>& reshape = outputs.bindings[output].reshape;
  if (!reshape) return tensor;
  if (!Agree(*reshape, tensor.shape())) {
    return absl::InternalError(
        absl::StrCat("output ", Quote(outputs.specs[output].name),
                     ": its config expects shape ", ShapeString(*reshape),
                     ", but the model gave ", ShapeString(tensor.shape())));
  }
  return Reshaped(tensor, *reshape, SizesOf(outputs.specs[output]));
}

Shape SizesOf(const TensorSpec& spec) {
  static_assert(Dim::kAny == -1);
  if (!spec.dims) return {Dim::kAny};
  Shape sizes;
  for (const Dim& dim : *spec.dims) sizes.push_back(dim.size);
  return sizes;
}

bool Agree(IntSpan a, IntSpan b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) {
    return x == y || x == Dim::kAny || y == Dim::kAny;
  });
}

}  // namespace inlay
