#include "engine/formats/hugging_face/llama_config.h"

#include <algorithm>
#include <vector>

#include "engine/formats/hugging_face/layer_writer.h"

namespace inlay {
namespace {

bool IsOfType(const JsonValue& config, absl::string_view type) {
  return config["model_type"].String("") == type;
}

}  // namespace

LlamaExtras ReadLlamaExtras(const JsonValue& config) {
  if (IsOfType(config, "mistral")) return {};
  if (IsOfType(config, "qwen2")) return {.qkv_bias = true};
  const bool is_qwen3 = IsOfType(config, "qwen3");
  const bool attention_bias = config["attention_bias"].Bool();
  return {.qkv_bias = attention_bias,
          .output_bias = attention_bias,
          .feed_forward_bias = !is_qwen3 && config["mlp_bias"].Bool(),
          .head_norms = is_qwen3};
}

KvShape ReadKvShape(const JsonValue& config) {
  constexpr int64_t kMaxHeadSize = 4096;
  const int64_t heads = config["num_attention_heads"].Int(1, kMaxWidth);
  const int64_t usual_size =
      std::max<int64_t>(config["hidden_size"].Int(1, kMaxWidth) / heads, 1);
  return {.layers = config["num_hidden_layers"].Int(1, kMaxLayers),
          .heads = config["num_key_value_heads"].Int(1, heads, heads),
          .head_size = config["head_dim"].Int(
              1, kMaxHeadSize,
              config["head_size"].Int(1, kMaxHeadSize, usual_size))};
}

int64_t WindowOf(const JsonValue& config, int64_t layer) {
  const bool is_mistral = IsOfType(config, "mistral");
  if (IsOfType(config, "llama") ||
      (!is_mistral && !config["use_sliding_window"].Bool()))
    return 0;
  const std::vector<JsonValue> types = config["layer_types"].Items();
  const bool slides =
      layer < std::ssize(types)
          ? types[layer].String() == "sliding_attention"
          : is_mistral ||
                layer >= config["max_window_layers"].Int(0, INT32_MAX);
  // Null means that there is none.
  return slides ? config["sliding_window"].Int(1, INT32_MAX, 0) : 0;
}

}  // namespace inlay
