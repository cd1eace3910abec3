// The packed layouts of weights. In each, a panel has a row of `width` groups
// for the first depths, then a row for the next, and so on. Zeros pad the last
// group.
#ifndef ENGINE_KERNELS_GEMM_PACK_WEIGHTS_H_
#define ENGINE_KERNELS_GEMM_PACK_WEIGHTS_H_

#include "engine/kernels/gemm/gemm.h"

namespace inlay {

// Packs a panel that is to be kept. Its bytes depend only on the weights, since
// those that the kernel's packer leaves alone are zeros.
void PackWholePanel(const GemmKernel& kernel, const WeightColumns& from,
                    std::byte* panel);

// From float32, one to a group. It leaves the groups past the last column as
// they were, since their sums are never stored.
extern const WeightPacker kFloat32Packer;

// From float32 that are all finite float16, and otherwise the same.
extern const WeightPacker kFloat16Packer;
// Likewise for bfloat16.
extern const WeightPacker kBFloat16WeightPacker;

// From float32, rounded, two to a group.
extern const WeightPacker kBFloat16Packer;

// From int8, or from uint8 less 128, four to a group. A last row has each
// column's sum, as an int32.
extern const WeightPacker kInt8Packer;

// From float32, with each column's largest magnitude as 127, and otherwise like
// kInt8Packer. After the sums a row has each column's scale, which is NaN if a
// weight is not finite.
extern const WeightPacker kDynamicInt8Packer;

// Like those two, followed by a byte for each group of depths: its *limit*. If
// none of a row's four numbers there is larger, no sum of two neighbouring
// products can pass an int16, in any column. `width` is at least 8.
extern const WeightPacker kLimitedInt8Packer;
extern const WeightPacker kLimitedDynamicInt8Packer;

}  // namespace inlay

#endif  // ENGINE_KERNELS_GEMM_PACK_WEIGHTS_H_
