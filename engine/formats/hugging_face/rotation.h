// Rotary embeddings turn each pair of a head's elements by an angle.
#ifndef ENGINE_FORMATS_HUGGING_FACE_ROTATION_H_
#define ENGINE_FORMATS_HUGGING_FACE_ROTATION_H_

#include <cstdint>
#include <vector>

#include "engine/json/json.h"

namespace inlay {

// Of each pair, with no scaling, in radians for each position.
std::vector<float> RotaryFrequencies(float base, int64_t head_size);

struct Rotation {
  std::vector<float> frequencies;
  float magnitude = 1;  // It multiplies the cosines and the sines.
};
// With the scaling that a language model's config asks for. An error is left in
// its document.
Rotation ReadRotation(const JsonValue& config, int64_t head_size);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_ROTATION_H_
