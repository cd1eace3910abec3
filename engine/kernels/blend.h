// Weighted sums of runs of numbers: the kernel of all interpolation.
#ifndef ENGINE_KERNELS_BLEND_H_
#define ENGINE_KERNELS_BLEND_H_

#include <cmath>
#include <cstdint>

#include "absl/types/span.h"

namespace inlay {

// out[i] is the sum over t of weights[t] * in[offsets[t] + i], in order of t,
// for each i below `count`.
void Blend(const float* in, absl::Span<const int64_t> offsets,
           const float* weights, float* out, int64_t count);
void Blend(const double* in, absl::Span<const int64_t> offsets,
           const double* weights, double* out, int64_t count);

// The same for bytes, with exact sums. runs[t] takes the place of in +
// offsets[t], and a weight of 1 is 2^kBlendBits, as in Pillow. Each sum is
// rounded and clamped. `count` is a multiple of kBlendUnit.
inline constexpr int kBlendBits = 22;
inline constexpr int64_t kBlendUnit = 64;
void BlendBytes(const uint8_t* const* runs, absl::Span<const int32_t> weights,
                uint8_t* out, int64_t count);

// Keys's cubic: the weight of a sample at `distance`.
template <typename T>
T CubicWeight(T distance, T a) {
  const T x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

}  // namespace inlay

#endif  // ENGINE_KERNELS_BLEND_H_
