// The Vision Transformer: Dosovitskiy et al., 2020.
#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

constexpr char kVitDefaults[] = R"({
    "hidden_act": "gelu", "hidden_size": 768, "image_size": 224,
    "intermediate_size": 3072, "layer_norm_eps": 1e-12,
    "num_attention_heads": 12, "num_hidden_layers": 12, "patch_size": 16,
    "qkv_bias": true})";

// A number, or [height, width].
std::vector<int64_t> ReadSides(const JsonValue& sides) {
  if (sides.is_list() && sides.Items().size() == 2)
    return {sides.Items()[0].Int(1, kMaxWidth),
            sides.Items()[1].Int(1, kMaxWidth)};
  return std::vector<int64_t>(2, sides.Int(1, kMaxWidth));
}

// The class token, and then a token for each patch.
ValueId EmbedPatches(LayerWriter& layers, const JsonValue& config,
                     int64_t hidden) {
  const std::vector<int64_t> size = ReadSides(config["image_size"]);
  const std::vector<int64_t> patch = ReadSides(config["patch_size"]);
  const int64_t patches = size[0] / patch[0] * (size[1] / patch[1]);
  Expansion& parts = layers.parts();
  const std::string name = "embeddings.patch_embeddings.projection";
  ValueId x = layers.Add(
      "Conv",
      {layers.AddPixelInput({size[0]}, {size[1]}),
       layers.Weight(name, {hidden, image::kChannels, patch[0], patch[1]}),
       layers.Read(name + ".bias", {hidden})},
      {{"strides", patch}});
  x = layers.Add("Transpose",
                 {layers.Add("Reshape", {x, parts.List({0, hidden, patches})})},
                 {{"perm", std::vector<int64_t>{0, 2, 1}}});
  const ValueId shape =
      layers.Add("Concat",
                 {layers.Add("Shape", {x}, {{"end", int64_t{1}}}),
                  parts.List({1, hidden})},
                 {{"axis", int64_t{0}}});
  const ValueId first = layers.Add(
      "Expand", {layers.Read("embeddings.cls_token", {1, 1, hidden}), shape});
  return layers.Add("Add",
                    {layers.Add("Concat", {first, x}, {{"axis", int64_t{1}}}),
                     layers.Read("embeddings.position_embeddings",
                                 {1, patches + 1, hidden})});
}

ValueId ClassifyWithVit(LayerWriter& layers, const JsonValue& config,
                        int64_t labels) {
  const int64_t hidden = config["hidden_size"].Int(1, kMaxWidth);
  const int64_t wide = config["intermediate_size"].Int(1, kMaxWidth);
  const int64_t count = config["num_hidden_layers"].Int(0, kMaxLayers);
  const double epsilon = config["layer_norm_eps"].Number();
  const SelfAttention attention = {
      .query = "attention.attention.query",
      .key = "attention.attention.key",
      .value = "attention.attention.value",
      .hidden = hidden,
      .heads = config["num_attention_heads"].Int(1, hidden),
      .has_bias = config["qkv_bias"].Bool()};
  if (hidden % attention.heads != 0)
    config["num_attention_heads"].Expected(
        absl::StrCat("a divisor of ", hidden));
  ValueId x = EmbedPatches(layers, config, hidden);
  for (int64_t i = 0; i < count && layers.status().ok(); ++i) {
    const std::string layer = absl::StrCat("encoder.layer.", i, ".");
    ValueId y = layers.Attend(
        layer, attention,
        layers.LayerNorm(layer + "layernorm_before", x, hidden, epsilon), {});
    y = layers.Linear(layer + "attention.output.dense", y, hidden, hidden);
    x = layers.Add("Add", {y, x});
    y = layers.LayerNorm(layer + "layernorm_after", x, hidden, epsilon);
    y = layers.Activate(
        config["hidden_act"],
        layers.Linear(layer + "intermediate.dense", y, hidden, wide));
    x = layers.Add("Add",
                   {layers.Linear(layer + "output.dense", y, wide, hidden), x});
  }
  return layers.Linear(
      "classifier",
      layers.LayerNorm("layernorm", layers.FirstToken(x), hidden, epsilon),
      hidden, labels);
}

}  // namespace

const Architecture kVit = {.prefix = "vit.",
                           .defaults = kVitDefaults,
                           .classify_image = ClassifyWithVit};

}  // namespace inlay
