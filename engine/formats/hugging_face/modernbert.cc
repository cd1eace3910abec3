// ModernBERT, of Warner et al., 2024: norms before each block, rotary
// positions, a gated feed-forward layer, and in most layers attention only to
// near tokens.

#include <vector>

#include "engine/formats/hugging_face/architectures.h"
#include "engine/formats/hugging_face/rotation.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr char kModernBertDefaults[] = R"({
    "attention_bias": false, "classifier_activation": "gelu",
    "classifier_bias": false, "classifier_pooling": "cls",
    "hidden_activation": "gelu", "hidden_size": 768, "intermediate_size": 1152,
    "local_attention": 128, "max_position_embeddings": 8192, "mlp_bias": false,
    "norm_bias": false, "norm_eps": 1e-5, "num_attention_heads": 12,
    "num_hidden_layers": 22})";

class ModernBertLayers {
 public:
  explicit ModernBertLayers(Encoder& encoder)
      : encoder_(encoder), config_(encoder.config()) {}

  ValueId Encode() {
    const Angles global =
        AnglesOf("full_attention", "global_rope_theta", 160'000);
    const Angles local =
        AnglesOf("sliding_attention", "local_rope_theta", 10'000);
    ValueId x =
        Norm("embeddings.norm",
             encoder_.Embed("embeddings.tok_embeddings", encoder_.ids()));
    for (int64_t i = 0; i < encoder_.layers() && encoder_.status().ok(); ++i) {
      const std::string layer = absl::StrCat("layers.", i, ".");
      const ValueId normed = i == 0 ? x : Norm(layer + "attn_norm", x);
      const bool is_local = IsLocal(i);
      x = encoder_.Add(
          "Add",
          {Attend(layer, normed, is_local ? local : global, is_local), x});
      x = encoder_.Add("Add",
                       {FeedForward(layer, Norm(layer + "mlp_norm", x)), x});
    }
    return Norm("final_norm", x);
  }

  ValueId Classify(ValueId states, int64_t labels) {
    const JsonValue pooling = config_["classifier_pooling"];
    const bool takes_first = pooling.String() == "cls";
    if (!takes_first && pooling.String() != "mean")
      pooling.Expected("cls or mean");
    ValueId x = takes_first ? encoder_.FirstToken(states) : MeanOfReal(states);
    x = encoder_.Linear("head.dense", x, hidden(), hidden(),
                        config_["classifier_bias"].Bool());
    x = encoder_.Activate(config_["classifier_activation"], x);
    return encoder_.Linear("classifier", Norm("head.norm", x), hidden(),
                           labels);
  }

 private:
  // Each [batch, tokens, half of a head].
  struct Angles {
    ValueId cosines;
    ValueId sines;
  };

  int64_t hidden() const { return encoder_.hidden(); }
  ValueId List(IntSpan numbers) { return encoder_.parts().List(numbers); }

  ValueId Norm(const std::string& name, ValueId x) {
    return encoder_.LayerNorm(name, x, hidden(), config_["norm_eps"].Number(),
                              config_["norm_bias"].Bool());
  }

  bool IsLocal(int64_t layer) const {
    const std::vector<JsonValue> types = config_["layer_types"].Items();
    if (layer < std::ssize(types))
      return types[layer].String() == "sliding_attention";
    return layer % config_["global_attn_every_n_layers"].Int(1, INT64_MAX, 3) !=
           0;
  }

  // Older configs have `old_key` in place of rope_parameters.
  Angles AnglesOf(const char* layer_type, const char* old_key, double usual) {
    const JsonValue own = config_["rope_parameters"][layer_type];
    for (const JsonValue& rope : {own, config_["rope_scaling"]}) {
      const absl::string_view type =
          rope["rope_type"].String(rope["type"].String("default"));
      if (type != "default")
        rope.Fail(Unsupported("the type ", Quote(type), " is not supported"));
    }
    const auto base = static_cast<float>(
        own["rope_theta"].Number(config_[old_key].Number(usual)));
    const int64_t head_size = hidden() / encoder_.heads();
    const std::vector<float> frequencies = RotaryFrequencies(base, head_size);
    const ValueId ids = encoder_.ids();
    const ValueId positions = encoder_.Add(
        "Expand", {encoder_.Cast(encoder_.Positions(ids), DataType::kFloat32),
                   encoder_.Add("Shape", {ids})});
    const ValueId angles = encoder_.Add(
        "Mul", {encoder_.Add("Unsqueeze", {positions, List({2})}),
                encoder_.parts().graph().AddConstant(Tensor::Of<float>(
                    {std::ssize(frequencies)}, frequencies))});
    return {encoder_.Add("Cos", {angles}), encoder_.Add("Sin", {angles})};
  }

  std::vector<ValueId> SplitLastAxis(ValueId x, int64_t count) {
    return encoder_.parts().AddMany(
        count, "Split", {x}, {{"axis", int64_t{-1}}, {"num_outputs", count}});
  }

  ValueId Attend(const std::string& layer, ValueId x, const Angles& angles,
                 bool is_local) {
    const bool has_bias = config_["attention_bias"].Bool();
    const int64_t heads = encoder_.heads();
    std::vector<ValueId> inputs =
        SplitLastAxis(encoder_.Linear(layer + "attn.Wqkv", x, hidden(),
                                      3 * hidden(), has_bias),
                      3);
    for (ValueId& query_or_key : absl::MakeSpan(inputs).first(2)) {
      query_or_key = encoder_.Add("RotaryEmbedding",
                                  {query_or_key, angles.cosines, angles.sines},
                                  {{"num_heads", heads}});
    }
    inputs.push_back(
        encoder_.Add("Unsqueeze", {encoder_.is_real(), List({1, 2})}));
    const int64_t reach =
        is_local ? config_["sliding_window"].Int(
                       0, INT32_MAX,
                       config_["local_attention"].Int(0, INT32_MAX) / 2)
                 : -1;
    const ValueId mixed = encoder_.Add("Attention", std::move(inputs),
                                       {{"q_num_heads", heads},
                                        {"kv_num_heads", heads},
                                        {"left_window_size", reach},
                                        {"right_window_size", reach}});
    return encoder_.Linear(layer + "attn.Wo", mixed, hidden(), hidden(),
                           has_bias);
  }

  ValueId FeedForward(const std::string& layer, ValueId x) {
    const bool has_bias = config_["mlp_bias"].Bool();
    const int64_t width = encoder_.intermediate();
    const std::vector<ValueId> halves = SplitLastAxis(
        encoder_.Linear(layer + "mlp.Wi", x, hidden(), 2 * width, has_bias), 2);
    const ValueId gated =
        encoder_.Add("Mul", {encoder_.Activate(halves[0]), halves[1]});
    return encoder_.Linear(layer + "mlp.Wo", gated, width, hidden(), has_bias);
  }

  ValueId MeanOfReal(ValueId states) {
    const ValueId weights = encoder_.Add(
        "Unsqueeze",
        {encoder_.Cast(encoder_.is_real(), DataType::kFloat32), List({2})});
    const auto sum = [&](ValueId x) {
      return encoder_.Add("ReduceSum", {x, List({1})},
                          {{"keepdims", int64_t{0}}});
    };
    return encoder_.Add(
        "Div", {sum(encoder_.Add("Mul", {states, weights})), sum(weights)});
  }

  Encoder& encoder_;
  const JsonValue& config_;
};

}  // namespace

const Architecture kModernBert = {
    .prefix = "model.",
    .defaults = kModernBertDefaults,
    .keys = {.activation = "hidden_activation"},
    .encode =
        [](Encoder& encoder) { return ModernBertLayers(encoder).Encode(); },
    .classify =
        [](Encoder& encoder, ValueId states, int64_t labels) {
          return ModernBertLayers(encoder).Classify(states, labels);
        }};

}  // namespace inlay
