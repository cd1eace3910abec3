#include "engine/formats/hugging_face/encoder.h"

#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "engine/formats/idioms.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// Both are far above any published encoder's.
constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxLayers = 1000;

}  // namespace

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

ValueId LayerWriter::Read(const std::string& name, IntSpan shape) {
  // Checkpoints that came from TensorFlow have its names.
  const std::string old_name =
      absl::StrReplaceAll(name, {{"LayerNorm.weight", "LayerNorm.gamma"},
                                 {"LayerNorm.bias", "LayerNorm.beta"}});
  std::string stored = name;
  for (const std::string& other :
       {old_name, prefix_ + old_name, prefix_ + name}) {
    if (weights_->Has(other)) stored = other;
  }
  absl::StatusOr<Tensor> tensor =
      status_.ok() ? weights_->Read(stored, shape) : status_;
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

ValueId LayerWriter::Activate(const JsonValue& name, absl::string_view usual,
                              ValueId x) {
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

Encoder::Encoder(Graph& graph, const Safetensors& weights,
                 const std::string& prefix, JsonValue config, const Keys& keys)
    : LayerWriter(graph, &weights, prefix),
      config_(std::move(config)),
      activation_key_(keys.activation),
      hidden_(config_[keys.hidden].Int(1, kMaxWidth)),
      heads_(config_[keys.heads].Int(1, hidden_)),
      layers_(config_[keys.layers].Int(0, kMaxLayers)),
      intermediate_(config_[keys.intermediate].Int(1, kMaxWidth)),
      ids_(AddTokenInput("input_ids")),
      is_real_(Add("Greater",
                   {AddTokenInput("attention_mask"), parts().Scalar(0)})) {
  if (hidden_ % heads_ != 0)
    config_[keys.heads].Expected(absl::StrCat("a divisor of ", hidden_));
}

ValueId Encoder::AddTokenInput(const char* name) {
  return parts().graph().AddInput(
      {name, DataType::kInt64,
       std::vector<Dim>{{.name = "batch"}, {.name = "tokens"}}});
}

ValueId Encoder::Embed(const std::string& name, ValueId indices) {
  return Add("Gather", {Weight(name, {Dim::kAny, hidden_}), indices});
}

ValueId Encoder::EmbedTypes(const std::string& name) {
  const ValueId table = Weight(name, {Dim::kAny, hidden_});
  if (RowsOf(table) == 1) return table;
  return Add("Gather", {table, AddTokenInput("token_type_ids")});
}

ValueId Encoder::PositionsAfterPadding(int64_t padding_id) {
  const ValueId padding = parts().Scalar(padding_id);
  const ValueId counts =
      Cast(Add("Not", {Add("Equal", {ids_, padding})}), DataType::kInt64);
  const ValueId so_far = Add("CumSum", {counts, parts().Scalar(1)});
  return Add("Add", {Add("Mul", {so_far, counts}), padding});
}

ValueId Encoder::Activate(ValueId x) {
  return Activate(config_[activation_key_], "gelu", x);
}

ValueId Encoder::SelfAttention(const std::string& layer, const BertLayer& names,
                               ValueId x, absl::Span<const ValueId> biases) {
  const int64_t head_size = hidden_ / heads_;
  const auto transpose = [&](ValueId value, std::vector<int64_t> order) {
    return Add("Transpose", {value}, {{"perm", std::move(order)}});
  };
  const auto project = [&](const char* name) {
    return Add("Reshape", {Linear(layer + name, x, hidden_, hidden_),
                           parts().List({0, 0, heads_, head_size})});
  };
  const ValueId query = transpose(project(names.query), {0, 2, 1, 3});
  const ValueId key = transpose(project(names.key), {0, 2, 3, 1});
  const ValueId value = transpose(project(names.value), {0, 2, 1, 3});
  ValueId scores =
      Add("Mul", {Add("MatMul", {query, key}),
                  Float(1 / std::sqrt(static_cast<float>(head_size)))});
  for (const ValueId bias : biases) scores = Add("Add", {scores, bias});
  const ValueId mixed = Add("MatMul", {Add("Softmax", {scores}), value});
  return Add("Reshape",
             {transpose(mixed, {0, 2, 1, 3}), parts().List({0, 0, hidden_})});
}

ValueId Encoder::BertLayers(const std::string& stem, const BertLayer& names,
                            double epsilon, ValueId x, ValueId bias) {
  std::vector<ValueId> biases;
  if (bias != kNoValue) biases.push_back(bias);
  biases.push_back(
      Add("Where", {Add("Unsqueeze", {is_real_, parts().List({1, 2})}),
                    Float(0), Float(std::numeric_limits<float>::lowest())}));
  for (int64_t i = 0; i < layers_ && status().ok(); ++i) {
    const std::string layer = absl::StrCat(stem, i, ".");
    const auto add_and_norm = [&](const char* norm, ValueId change) {
      x = LayerNorm(layer + norm, Add("Add", {change, x}), hidden_, epsilon);
    };
    add_and_norm(
        names.attention_norm,
        Linear(layer + names.attention_output,
               SelfAttention(layer, names, x, biases), hidden_, hidden_));
    const ValueId wide =
        Activate(Linear(layer + names.intermediate, x, hidden_, intermediate_));
    add_and_norm(names.output_norm,
                 Linear(layer + names.output, wide, intermediate_, hidden_));
  }
  return x;
}

ValueId Encoder::FirstToken(ValueId states) {
  const ValueId axis = parts().List({1});
  return Add(
      "Squeeze",
      {Add("Slice", {states, parts().List({0}), parts().List({1}), axis}),
       axis});
}

}  // namespace inlay
