// What the configs of Llama's family say: Llama, Mistral, Qwen 2 and Qwen 3.
// An error is left in the config's document.
#ifndef ENGINE_FORMATS_HUGGING_FACE_LLAMA_H_
#define ENGINE_FORMATS_HUGGING_FACE_LLAMA_H_

#include <cstdint>
#include <vector>

#include "engine/json/json.h"
#include "engine/tensor/kv_cache.h"

namespace inlay {

// It also reads the decoder's part of ONNX Runtime GenAI's config.
KvShape ReadKvShape(const JsonValue& config);

// The most keys that a query of that layer sees, its own included; or 0.
int64_t WindowOf(const JsonValue& config, int64_t layer);

// Rotary embeddings turn each pair of a head's elements by an angle.
struct Rotation {
  std::vector<float> frequencies;  // In radians for each position.
  float magnitude = 1;             // It multiplies the cosines and the sines.
};
Rotation ReadRotation(const JsonValue& config, int64_t head_size);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_LLAMA_H_
