// The product of float32 rows and weights that are kept in 16 bits. A few rows
// widen them as they load them. For more, a block of the panel is widened, and
// then serves them all.
#include "engine/kernels/gemm/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/gemm/f16.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/gemm/float_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

namespace {

template <typename Half>
void MultiplyHalves(const GemmBlock& block) {
  if (block.rows <= int64_t{2} * kTileRows &&
      block.columns > kPanelWidth - kLanes)
    return MultiplyFloats<Float32Math, Half>(block);
  const int64_t count = block.depth() * RoundUp(block.columns, kLanes);
  const auto* from = reinterpret_cast<const Half*>(block.panel);
  alignas(kLineBytes) float panel[GemmBlocking::kMaxDepth * kPanelWidth];
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kLanes)
    StoreAll(LoadWeights(from + i), panel + i);
  GemmBlock widened = block;
  widened.panel = reinterpret_cast<const std::byte*>(panel);
  MultiplyFloat32(widened);
}

}  // namespace

void MultiplyFloat16Weights(const GemmBlock& block) {
  MultiplyHalves<hwy::float16_t>(block);
}

void MultiplyBFloat16Weights(const GemmBlock& block) {
  MultiplyHalves<hwy::bfloat16_t>(block);
}

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
