// Quantised numbers that share bytes.
#ifndef ENGINE_TENSOR_LEVELS_H_
#define ENGINE_TENSOR_LEVELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"

namespace inlay {

// Fills `to` with unsigned levels of 2, 4 or 8 bits, low bits first.
inline void WidenLevels(const uint8_t* from, int64_t bits,
                        absl::Span<float> to) {
  for (size_t i = 0, bit = 0; i < to.size(); ++i, bit += bits)
    to[i] = static_cast<float>(from[bit / 8] >> bit % 8 & ((1 << bits) - 1));
}

}  // namespace inlay

#endif  // ENGINE_TENSOR_LEVELS_H_
