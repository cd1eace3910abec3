#include "engine/formats/mnn/call.h"

namespace inlay::mnn {

Operand Call::operand(size_t i) {
  if (i >= input_count()) return {};
  const auto found = scope_.tensors.find(source_.inputs()->Get(i));
  if (found != scope_.tensors.end()) return found->second;
  Fail(Invalid("nothing earlier makes input ", i));
  return {};
}

std::vector<ValueId> Call::all() {
  std::vector<ValueId> values(input_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = in(i);
  return values;
}

std::vector<int64_t> Call::Integers(size_t i, std::vector<int64_t> otherwise) {
  if (i >= input_count()) return otherwise;
  const Tensor* tensor = scope_.graph.constant(in(i));
  if (tensor != nullptr && tensor->type() == DataType::kInt32)
    return {tensor->values<int32_t>().begin(), tensor->values<int32_t>().end()};
  Fail(Unsupported("input ", i, " is supported only as constant integers"));
  return otherwise;
}

int64_t Call::Integer(size_t i, int64_t otherwise) {
  const std::vector<int64_t> values = Integers(i, {otherwise});
  if (values.size() != 1)
    Fail(Invalid("expected input ", i, " to be one number"));
  return values.empty() ? otherwise : values[0];
}

ValueId Call::Constant(const absl::StatusOr<Tensor>& tensor) {
  Fail(tensor.status());
  return scope_.graph.AddConstant(tensor.value_or(Tensor()));
}

ValueId Call::PerChannel(const absl::StatusOr<Tensor>& list) {
  return Constant(list.ok() ? list->Reshaped({list->size(), 1, 1}) : list);
}

ValueId Call::Cast(ValueId x, DataType type) {
  return Add("CastLike", {x, Constant(Tensor::Allocate(type, {0}))});
}

ValueId Call::Image(size_t i) {
  if (operand(i).layout != Layout::Nhwc) return in(i);
  return Add("inlay.MoveAxis", {in(i)},
             {{"from", int64_t{-1}}, {"to", int64_t{1}}});
}

void Call::SetImage(ValueId x) {
  Set(operand(0).layout != Layout::Nhwc
          ? x
          : Add("inlay.MoveAxis", {x},
                {{"from", int64_t{1}}, {"to", int64_t{-1}}}));
}

void Call::Define(const Operand& result, size_t i) {
  if (i >= output_count() || result.value == kNoValue)
    return Fail(Invalid("an operand is missing"));
  scope_.tensors[source_.outputs()->Get(i)] = result;
}

void Call::SetAll(const std::vector<ValueId>& values) {
  for (size_t i = 0; i < values.size(); ++i) Set(values[i], i);
}

}  // namespace inlay::mnn
