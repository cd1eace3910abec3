// Which pixels a sample of an image reads, and with what weights.
#ifndef ENGINE_OPS_TAPS_H_
#define ENGINE_OPS_TAPS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "engine/kernels/blend.h"

namespace inlay {

template <typename T>
struct Taps {
  void Add(int64_t offset, T weight) {
    offsets.push_back(offset);
    weights.push_back(weight);
  }

  // Every pair of a tap of this and one of `other`, which is along another
  // axis.
  Taps Times(const Taps& other) const {
    Taps pairs;
    for (size_t i = 0; i < offsets.size(); ++i) {
      for (size_t j = 0; j < other.offsets.size(); ++j) {
        pairs.Add(offsets[i] + other.offsets[j], weights[i] * other.weights[j]);
      }
    }
    return pairs;
  }

  void Blend(const T* image, T* out, int64_t channels) const {
    inlay::Blend(image, offsets, weights.data(), out, channels);
  }

  absl::InlinedVector<int64_t, 16> offsets;
  absl::InlinedVector<T, 16> weights;
};

}  // namespace inlay

#endif  // ENGINE_OPS_TAPS_H_
