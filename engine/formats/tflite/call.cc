#include "engine/formats/tflite/call.h"

#include <algorithm>

#include "engine/tensor/quote.h"

namespace inlay::tflite {
namespace {

constexpr int kComplexType = 8;

}  // namespace

const TensorInfo* Scope::Info(int64_t tensor) {
  const absl::StatusOr<const TensorInfo*> info =
      Item(source_.tensors(), tensor, "tensor");
  status_.Update(info.status());
  return info.value_or(nullptr);
}

ValueId Scope::Find(int64_t tensor) {
  if (const auto found = values_.find(tensor); found != values_.end())
    return found->second;
  const TensorInfo* info = Info(tensor);
  if (info == nullptr) return graph_.AddValue();
  const std::string name = flatbuffers::GetString(info->name());
  const absl::StatusOr<Tensor> constant = file_.Constant(*info);
  if (!constant.ok())
    status_.Update(
        Annotate(constant.status(), absl::StrCat("tensor ", Quote(name))));
  return values_[tensor] =
             graph_.AddConstant(constant.value_or(Tensor()), name);
}

bool Call::is_complex(size_t i) {
  const TensorInfo* info =
      InputTensor(i) < 0 ? nullptr : scope_.Info(InputTensor(i));
  return info != nullptr && info->type() == kComplexType;
}

bool Call::is_variable(size_t i) {
  const TensorInfo* info = scope_.Info(InputTensor(i));
  return info != nullptr && info->is_variable();
}

ValueId Call::parts(size_t i) {
  if (!is_complex(i)) Fail(Invalid("expected complex numbers"));
  return scope_.Find(InputTensor(i));
}

ValueId Call::stored(size_t i) {
  if (is_complex(i))
    Fail(Unsupported("it is not supported on complex numbers"));
  return InputTensor(i) < 0 ? kNoValue : scope_.Find(InputTensor(i));
}

ValueId Call::in(size_t i) {
  return InputTensor(i) < 0 ? kNoValue
                            : Convert("DequantizeLinear", stored(i),
                                      scope_.Info(InputTensor(i)), {});
}

std::vector<ValueId> Call::all() {
  std::vector<ValueId> values(input_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = in(i);
  return values;
}

std::vector<int64_t> Call::shape(size_t i) {
  const TensorInfo* info = scope_.Info(InputTensor(i));
  return Listed(info != nullptr ? info->shape() : nullptr);
}

int64_t Call::output_type(size_t i) {
  const TensorInfo* info = OutputInfo(i);
  if (info == nullptr) return 0;
  const absl::StatusOr<int64_t> code = TypeCodeOf(*info);
  Fail(code.status());
  return code.value_or(0);
}

std::vector<int64_t> Call::Integers(size_t i) {
  const Tensor* tensor = scope_.graph_.constant(stored(i));
  if (tensor != nullptr && tensor->type() == DataType::kInt32)
    return {tensor->values<int32_t>().begin(), tensor->values<int32_t>().end()};
  if (tensor != nullptr && tensor->type() == DataType::kInt64)
    return {tensor->values<int64_t>().begin(), tensor->values<int64_t>().end()};
  Fail(Unsupported("input ", i, " is supported only as constant integers"));
  return {};
}

int64_t Call::Integer(size_t i) {
  const std::vector<int64_t> values = Integers(i);
  if (values.size() != 1)
    Fail(Invalid("expected input ", i, " to be one number"));
  return values.empty() ? 0 : values[0];
}

std::optional<Call> Call::Producer(
    size_t i, std::initializer_list<std::string_view> names) {
  const auto found = scope_.producers_.find(InputTensor(i));
  if (found == scope_.producers_.end() ||
      std::ranges::count(names, found->second.second->op) == 0)
    return std::nullopt;
  return Call(scope_, *found->second.first, *found->second.second);
}

ValueId Call::Number(float number, ValueId like) {
  return Add(
      "CastLike",
      {scope_.graph_.AddConstant(Tensor::Of<float>({}, {number})), like});
}

ValueId Call::Activated(ValueId x, Activation activation) {
  switch (activation) {
    case Activation::None:
      return x;
    case Activation::Relu:
      return Add("Relu", {x});
    case Activation::ReluMinus1To1:
      return Add("Clip", {x}, {{"min", -1.0F}, {"max", 1.0F}});
    case Activation::Relu6:
      return Add("Clip", {x}, {{"min", 0.0F}, {"max", 6.0F}});
    case Activation::Tanh:
      break;  // LiteRT would ignore it.
  }
  Fail(Unsupported("fused activation ", static_cast<int>(activation),
                   " is not supported"));
  return x;
}

void Call::Set(ValueId value, size_t i) {
  const TensorInfo* info = OutputInfo(i);
  if (info != nullptr)
    SetStored(Convert("QuantizeLinear", value, info,
                      {{"output_dtype", TypeCodeOf(*info).value_or(0)}}),
              i);
}

void Call::SetAll(const std::vector<ValueId>& values) {
  for (size_t i = 0; i < values.size(); ++i) Set(values[i], i);
}

void Call::SetStored(ValueId value, size_t i) { Define(value, i, false); }
void Call::SetParts(ValueId value) { Define(value, 0, true); }

void Call::Define(ValueId value, size_t i, bool complex) {
  if (value == kNoValue) Fail(Invalid("an input is missing"));
  if (OutputInfo(i) == nullptr) return;
  if ((OutputInfo(i)->type() == kComplexType) != complex)
    Fail(Unsupported("its output's type is not supported"));
  scope_.Define(source_.outputs()->Get(i), value);
  scope_.producers_[source_.outputs()->Get(i)] = {&source_, &label_};
}

const TensorInfo* Call::OutputInfo(size_t i) {
  return scope_.Info(i < output_count() ? source_.outputs()->Get(i) : -1);
}

ValueId Call::Convert(const char* op, ValueId value, const TensorInfo* tensor,
                      Attributes attributes) {
  if (tensor == nullptr || !IsQuantized(*tensor)) return value;
  const auto parameters = scope_.file_.Parameters(*tensor);
  Fail(parameters.status());
  if (!parameters.ok()) return value;
  // Older converters give a bias its filter's axis.
  attributes["axis"] = int64_t{
      CountOf(tensor->shape()) == 1 ? 0 : tensor->quantization()->axis()};
  Graph& graph = scope_.graph_;
  return Add(op,
             {value, graph.AddConstant(parameters->first),
              graph.AddConstant(parameters->second)},
             std::move(attributes));
}

}  // namespace inlay::tflite
