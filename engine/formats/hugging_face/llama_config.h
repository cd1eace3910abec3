// What the configs of Llama's family say: Llama, Mistral, Qwen 2 and Qwen 3.
// An error is left in the config's document.
#ifndef ENGINE_FORMATS_HUGGING_FACE_LLAMA_CONFIG_H_
#define ENGINE_FORMATS_HUGGING_FACE_LLAMA_CONFIG_H_

#include <cstdint>

#include "engine/json/json.h"
#include "engine/tensor/kv_cache.h"

namespace inlay {

// As in Architecture::defaults: the family's, and then each type's own.
inline constexpr char kLlamaFamilyDefaults[] = R"({
    "hidden_act": "silu", "hidden_size": 4096, "num_attention_heads": 32,
    "num_hidden_layers": 32, "rms_norm_eps": 1e-6,
    "tie_word_embeddings": false})";
inline constexpr char kLlamaDefaults[] = R"({
    "attention_bias": false, "intermediate_size": 11008,
    "max_position_embeddings": 2048, "mlp_bias": false, "vocab_size": 32000})";
inline constexpr char kMistralDefaults[] = R"({
    "intermediate_size": 14336, "max_position_embeddings": 131072,
    "num_key_value_heads": 8, "sliding_window": 4096, "vocab_size": 32000})";
inline constexpr char kQwen2Defaults[] = R"({
    "intermediate_size": 22016, "max_position_embeddings": 32768,
    "max_window_layers": 28, "num_key_value_heads": 32, "sliding_window": 4096,
    "use_sliding_window": false, "vocab_size": 151936})";
inline constexpr char kQwen3Defaults[] = R"({
    "attention_bias": false, "head_dim": 128, "intermediate_size": 22016,
    "max_position_embeddings": 32768, "max_window_layers": 28,
    "num_key_value_heads": 32, "sliding_window": 4096,
    "use_sliding_window": false, "vocab_size": 151936})";

// What a layer has besides its matrices. A type ignores the keys of others.
struct LlamaExtras {
  bool qkv_bias = false;
  bool output_bias = false;  // Of the attention.
  bool feed_forward_bias = false;
  bool head_norms = false;  // Of each head's queries and keys.
};
LlamaExtras ReadLlamaExtras(const JsonValue& config);

// It also reads the decoder's part of ONNX Runtime GenAI's config.
KvShape ReadKvShape(const JsonValue& config);

// The most keys that a query of that layer sees, its own included; or 0.
int64_t WindowOf(const JsonValue& config, int64_t layer);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_LLAMA_CONFIG_H_
