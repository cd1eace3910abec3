#include "engine/formats/hugging_face/encoder.h"

#include <limits>

#include "absl/strings/str_cat.h"

namespace inlay {

namespace {

JsonValue SizeIn(const JsonValue& config, const Encoder::Keys& keys,
                 const char* Encoder::Keys::* size) {
  const JsonValue usual = config[Encoder::Keys().*size];
  return usual.exists() ? usual : config[keys.*size];
}

}  // namespace

Encoder::Encoder(Graph& graph, const Safetensors& weights,
                 const std::string& prefix, JsonValue config, const Keys& keys)
    : LayerWriter(graph, &weights, prefix),
      config_(std::move(config)),
      activation_key_(keys.activation),
      hidden_(SizeIn(config_, keys, &Keys::hidden).Int(1, kMaxWidth)),
      heads_(SizeIn(config_, keys, &Keys::heads).Int(1, hidden_)),
      layers_(SizeIn(config_, keys, &Keys::layers).Int(0, kMaxLayers)),
      intermediate_(config_[keys.intermediate].Int(1, kMaxWidth)),
      ids_(AddTokenInput("input_ids")),
      is_real_(Add("Greater",
                   {AddTokenInput("attention_mask"), parts().Scalar(0)})) {
  if (hidden_ % heads_ != 0)
    SizeIn(config_, keys, &Keys::heads)
        .Expected(absl::StrCat("a divisor of ", hidden_));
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
  return Activate(config_[activation_key_], x);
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
               Attend(layer,
                      {names.query, names.key, names.value, hidden_, heads_}, x,
                      biases),
               hidden_, hidden_));
    const ValueId wide =
        Activate(Linear(layer + names.intermediate, x, hidden_, intermediate_));
    add_and_norm(names.output_norm,
                 Linear(layer + names.output, wide, intermediate_, hidden_));
  }
  return x;
}

}  // namespace inlay
