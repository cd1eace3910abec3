// What a language model's folder says of how it generates text.
#ifndef ENGINE_FORMATS_HUGGING_FACE_GENERATION_SETTINGS_H_
#define ENGINE_FORMATS_HUGGING_FACE_GENERATION_SETTINGS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/tensor/kv_cache.h"

namespace inlay {

// The usual values are OpenAI's. docs/generation.md describes each.
struct SamplingSettings {
  double temperature = 1;
  double top_p = 1;
  int64_t top_k = 0;  // 0 means all.
  double min_p = 0;
  double repetition_penalty = 1;
};

struct GenerationSettings {
  KvShape kv_shape;
  int64_t query_heads = 0;
  int64_t max_tokens = 0;  // Of a prompt and its reply together.
  std::vector<int32_t> end_ids;
  SamplingSettings sampling;

  std::string chat_template;                          // Empty if it has none.
  std::map<std::string, std::string> special_tokens;  // As "bos_token".
};

// The graph of a model that generates takes one text's new tokens, as int64
// [1, tokens], and a KV cache. It has two outputs.
inline constexpr char kTokenIdsInput[] = "input_ids";
inline constexpr char kPositionsInput[] = "position_ids";
enum GeneratorOutput : uint8_t {
  kNextLogits,  // Float32 [1, 1, vocabulary], for the last token.
  kCacheFilled  // It means nothing, but to compute it fills the cache.
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_GENERATION_SETTINGS_H_
