// What the table's rows are made of, once for each SIMD target. Each function
// is defined in the file named beside it.
#if defined(ENGINE_KERNELS_GEMM_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_GEMM_KERNELS_INL_H_
#undef ENGINE_KERNELS_GEMM_KERNELS_INL_H_
#else
#define ENGINE_KERNELS_GEMM_KERNELS_INL_H_
#endif

#include "engine/kernels/gemm/gemm.h"
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

// A tile's sums, one row of a panel and one broadcast must fit the registers:
// 24 + 4 + 1 of 32, or 12 + 2 + 1 of 16.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr int kPanelWidth = kTileVectors * kLanes;
// Without a Dot, a product of integers needs registers for its operands'
// halves.
inline constexpr int kWideningTileRows = 4;
// A product by blocks has two sums for each result: the block's and the total.
inline constexpr int kBlockTileRows = 3;

inline constexpr int64_t kLineBytes = 64;  // Of the caches.

// f32.cc
void MultiplyFloat32(const GemmBlock& block);

// f16.cc
void MultiplyFloat16Weights(const GemmBlock& block);
void MultiplyBFloat16Weights(const GemmBlock& block);

// blocks.cc
void MultiplyInt4Weights(const GemmBlock& block);
void MultiplyInt8Weights(const GemmBlock& block);
void QuantizeRowsByBlocks(const GemmRows& rows);
void MultiplyInt4Blocks(const GemmBlock& block);
void MultiplyInt8Blocks(const GemmBlock& block);
void MultiplyInt4BlocksMixed(const GemmBlock& block);
void MultiplyInt8BlocksMixed(const GemmBlock& block);

// bf16.cc
void PackBFloat16Rows(const GemmRows& rows);
void MultiplyBFloat16(const GemmBlock& block);
void PackBFloat16RowsSlowly(const GemmRows& rows);
void MultiplyBFloat16Slowly(const GemmBlock& block);

// int8_rows.cc
void QuantizeRows(const GemmRows& given);
void PackInt8Rows(const GemmRows& given);

// int8.cc, for each Dot.
void MultiplyInt8(const GemmBlock& block);
void MultiplyDynamicInt8(const GemmBlock& block);
void MultiplyInt8Mixed(const GemmBlock& block);
void MultiplyDynamicInt8Mixed(const GemmBlock& block);
void MultiplyInt8Signed(const GemmBlock& block);
void MultiplyDynamicInt8Signed(const GemmBlock& block);

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_KERNELS_GEMM_KERNELS_INL_H_
