#include "server/model/sequence_rules.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

absl::StatusOr<Tensor> IdLike(const Tensor& like, const SequenceId& id) {
  const uint64_t* number = std::get_if<uint64_t>(&id);
  return VisitType(like.type(), [&]<typename T>(T) -> absl::StatusOr<Tensor> {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      if (number != nullptr && std::in_range<T>(*number))
        return Tensor::Of<T>(like.shape(), {static_cast<T>(*number)});
    }
    return Invalid("expected a sequence_id that fits the model's ",
                   TypeName(like.type()));
  });
}

absl::StatusOr<Tensor> CopyOf(const Tensor& tensor) {
  if (tensor.type() == DataType::kString)
    return Tensor::OfStrings(tensor.shape(), tensor.strings());
  INLAY_ASSIGN_OR_RETURN(Tensor copy,
                         Tensor::Allocate(tensor.type(), tensor.shape()));
  std::copy_n(tensor.data(), tensor.byte_size(), copy.mutable_data());
  return copy;
}

}  // namespace

std::vector<NamedTensor> SequenceRules::InitialState() const {
  std::vector<NamedTensor> tensors;
  for (const State& state : states) tensors.push_back(state.initial);
  return tensors;
}

absl::StatusOr<std::vector<NamedTensor>> SequenceRules::NextState(
    const std::vector<Tensor>& outputs) const {
  std::vector<NamedTensor> tensors;
  for (const State& state : states) {
    if (state.output >= outputs.size())
      return absl::InternalError("the model gave no next state");
    const Tensor& output = outputs[state.output];
    INLAY_ASSIGN_OR_RETURN(Tensor copy, CopyOf(output));
    tensors.push_back({state.initial.name, std::move(copy)});
  }
  return tensors;
}

absl::Status SequenceRules::AddControls(
    const SequenceFlags& flags, std::vector<NamedTensor>& inputs) const {
  using enum Control::Kind;
  for (const auto& [name, kind, values] : controls) {
    const bool on = kind == kStart ? flags.start : kind != kEnd || flags.end;
    INLAY_ASSIGN_OR_RETURN(
        Tensor value, kind == kId ? IdLike(values[0], flags.id) : values[on]);
    inputs.push_back({name, std::move(value)});
  }
  return absl::OkStatus();
}

}  // namespace inlay
