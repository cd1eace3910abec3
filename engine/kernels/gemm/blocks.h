// Weights that are quantised by *blocks*: each 32 depths of a column have a
// scale and a zero point, and a weight is (level - zero) * scale.
#ifndef ENGINE_KERNELS_GEMM_BLOCKS_H_
#define ENGINE_KERNELS_GEMM_BLOCKS_H_

#include <cstdint>

#include "engine/kernels/gemm/gemm.h"

namespace inlay {

// A panel holds its blocks in order of depth. Each has rows of `width` groups:
// eight rows of 8-bit levels; or four, whose low nibbles are the first 16
// depths and whose high nibbles the rest. Then come `width` float scales, and
// `width` bytes of zero points. These are in bytes for each column.
constexpr int64_t BlockScalesAt(int bits) { return kBlockDepth * bits / 8; }
constexpr int64_t BlockZerosAt(int bits) { return BlockScalesAt(bits) + 4; }
constexpr int64_t BlockBytes(int bits) { return BlockZerosAt(bits) + 1; }

// One block of a packed row.
struct RowOfBlock {
  int8_t levels[kBlockDepth];
  float scale;
  int32_t minus_sum;  // Of the levels. It fits an int16.
};
static_assert(sizeof(RowOfBlock) == kRowBlockBytes);

// From levels, if the columns have `blocks`. Otherwise from float32, which they
// round; a block with a weight that is not finite gets a scale of NaN.
extern const WeightPacker kInt4BlockPacker;
extern const WeightPacker kInt8BlockPacker;

}  // namespace inlay

#endif  // ENGINE_KERNELS_GEMM_BLOCKS_H_
