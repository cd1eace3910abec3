// Depthwise convolution over channels-last bytes, with exact sums.
#ifndef ENGINE_KERNELS_BYTE_DEPTHWISE_H_
#define ENGINE_KERNELS_BYTE_DEPTHWISE_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/kernels/landing.h"

namespace inlay {

inline constexpr int kMaxByteTaps = 128;

// Like DepthwiseLine, of inputs and weights less their zero points. Steps count
// elements.
struct ByteDepthwiseLine {
  int64_t pixels;
  int64_t channels;
  DataType type;
  const std::byte* in;
  int64_t in_step;
  int32_t zero;
  absl::Span<const int64_t> taps;
  const std::byte* weights;
  std::byte* out;
  int64_t out_step;
};
void ByteDepthwise(const ByteDepthwiseLine& line, const ColumnTerms& terms,
                   const Landing& landing, const Epilogue& epilogue);

}  // namespace inlay

#endif  // ENGINE_KERNELS_BYTE_DEPTHWISE_H_
