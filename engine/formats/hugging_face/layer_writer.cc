#include "engine/formats/hugging_face/layer_writer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "engine/formats/hugging_face/folder_options.h"
#include "engine/formats/idioms.h"
#include "engine/graph/type_codes.h"
#include "engine/image/rows.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {

ValueId LayerWriter::Float(float number) {
  return parts_.graph().AddConstant(Tensor::Of<float>({}, {number}));
}

ValueId LayerWriter::Cast(ValueId x, DataType type) {
  if (type == DataType::kInt64) return AsInt64(parts_, x);
  return Add("Cast", {x}, {{"to", kFloat32Code}});
}

ValueId LayerWriter::Positions(ValueId x) {
  const ValueId count = Add("Squeeze", {SizeAlong(parts_, x, 1)});
  return Add("Range", {parts_.Scalar(0), count, parts_.Scalar(1)});
}

std::string LayerWriter::StoredName(const std::string& name) const {
  // Checkpoints that came from TensorFlow have its names.
  const std::string old_name =
      absl::StrReplaceAll(name, {{"LayerNorm.weight", "LayerNorm.gamma"},
                                 {"LayerNorm.bias", "LayerNorm.beta"}});
  std::string stored = name;
  for (const std::string& other :
       {old_name, prefix_ + old_name, prefix_ + name}) {
    if (weights_->Has(other)) stored = other;
  }
  return stored;
}

absl::StatusOr<Tensor> LayerWriter::ReadStacked(absl::Span<const Rows> parts,
                                                int64_t width) const {
  std::vector<Tensor> matrices;
  int64_t rows = 0;
  for (const auto& [name, count] : parts) {
    INLAY_ASSIGN_OR_RETURN(
        matrices.emplace_back(),
        weights_->ReadStored(StoredName(name + ".weight"), {count, width}));
    if (matrices.back().type() != matrices[0].type())
      return Unsupported(Quote(name), " differs in type from ",
                         Quote(parts[0].name));
    rows += count;
  }
  if (matrices.size() == 1) return matrices[0];
  INLAY_ASSIGN_OR_RETURN(Tensor all,
                         Tensor::Allocate(matrices[0].type(), {rows, width}));
  std::byte* next = all.mutable_data();
  for (const Tensor& matrix : matrices)
    next = std::copy_n(matrix.data(), matrix.byte_size(), next);
  return all;
}

ValueId LayerWriter::Stacked(absl::Span<const Rows> parts, int64_t width) {
  place_.name = parts[0].name;
  absl::StatusOr<Tensor> tensor =
      status_.ok() ? ReadStacked(parts, width) : status_;
  status_.Update(tensor.status());
  return parts_.Constant(std::move(tensor).value_or(Tensor()));
}

ValueId LayerWriter::Read(const std::string& name, IntSpan shape) {
  absl::StatusOr<Tensor> tensor =
      status_.ok() ? weights_->Read(StoredName(name), shape) : status_;
  status_.Update(tensor.status());
  return parts_.graph().AddConstant(std::move(tensor).value_or(Tensor()), name);
}

ValueId LayerWriter::Weight(const std::string& name, IntSpan shape) {
  place_.name = name;
  return Read(name + ".weight", shape);
}

int64_t LayerWriter::RowsOf(ValueId weight) {
  return parts_.graph().constant(weight)->shape()[0];
}

ValueId LayerWriter::Linear(const std::string& name, ValueId x, int64_t inputs,
                            int64_t outputs, bool has_bias) {
  const ValueId weight = Weight(name, {outputs, inputs});
  const ValueId product = Add("MatMul", {x, Add("Transpose", {weight})});
  if (!has_bias) return product;
  return Add("Add", {product, Read(name + ".bias", {RowsOf(weight)})});
}

ValueId LayerWriter::LayerNorm(const std::string& name, ValueId x, int64_t size,
                               double epsilon, bool has_bias) {
  std::vector<ValueId> inputs = {x, Weight(name, {size})};
  if (has_bias) inputs.push_back(Read(name + ".bias", {size}));
  return Add("LayerNormalization", std::move(inputs),
             {{"epsilon", static_cast<float>(epsilon)}});
}

ValueId LayerWriter::Activate(const JsonValue& name, ValueId x,
                              std::optional<absl::string_view> usual) {
  const absl::string_view given = name.String(usual);
  const std::string kind = absl::AsciiStrToLower(
      absl::StartsWith(given, "torch.nn.") ? given.substr(given.rfind('.') + 1)
                                           : given);
  if (kind == "identity" || kind == "linear") return x;
  if (kind == "gelu" || kind == "gelu_python") return Add("Gelu", {x});
  if (kind == "gelu_new" || kind == "gelu_fast" || kind == "gelu_pytorch_tanh")
    return Add("Gelu", {x}, {{"approximate", std::string("tanh")}});
  if (kind == "silu" || kind == "swish") return Add("Swish", {x});
  if (kind == "relu") return Add("Relu", {x});
  if (kind == "sigmoid") return Add("Sigmoid", {x});
  if (kind == "tanh") return Add("Tanh", {x});
  name.Fail(Unsupported("the activation ", Quote(given), " is not supported"));
  return x;
}

ValueId LayerWriter::Attend(const std::string& layer,
                            const SelfAttention& attention, ValueId x,
                            absl::Span<const ValueId> biases) {
  const int64_t hidden = attention.hidden;
  const int64_t head_size = hidden / attention.heads;
  const auto transpose = [&](ValueId value, std::vector<int64_t> order) {
    return Add("Transpose", {value}, {{"perm", std::move(order)}});
  };
  const auto project = [&](const char* name) {
    return Add("Reshape",
               {Linear(layer + name, x, hidden, hidden, attention.has_bias),
                parts().List({0, 0, attention.heads, head_size})});
  };
  const ValueId query = transpose(project(attention.query), {0, 2, 1, 3});
  const ValueId key = transpose(project(attention.key), {0, 2, 3, 1});
  const ValueId value = transpose(project(attention.value), {0, 2, 1, 3});
  ValueId scores =
      Add("Mul", {Add("MatMul", {query, key}),
                  Float(1 / std::sqrt(static_cast<float>(head_size)))});
  for (const ValueId bias : biases) scores = Add("Add", {scores, bias});
  const ValueId mixed = Add("MatMul", {Add("Softmax", {scores}), value});
  return Add("Reshape",
             {transpose(mixed, {0, 2, 1, 3}), parts().List({0, 0, hidden})});
}

ValueId LayerWriter::AddTokenInput(const char* name) {
  return parts_.graph().AddInput(
      {name, DataType::kInt64,
       std::vector<Dim>{{.name = "batch"}, {.name = "tokens"}}});
}

ValueId LayerWriter::AddPixelInput(Dim height, Dim width) {
  return parts_.graph().AddInput({kPixelInput, DataType::kFloat32,
                                  std::vector<Dim>{{.name = "batch"},
                                                   {image::kChannels},
                                                   std::move(height),
                                                   std::move(width)}});
}

ValueId LayerWriter::FirstToken(ValueId states) {
  const ValueId axis = parts().List({1});
  return Add(
      "Squeeze",
      {Add("Slice", {states, parts().List({0}), parts().List({1}), axis}),
       axis});
}

}  // namespace inlay
