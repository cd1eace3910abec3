// The table of product kernels. Planning, packing, the tests and the benchmark
// all go by it.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/kernels/gemm/blocks.h"
#include "engine/kernels/gemm/gemm.h"
#include "engine/kernels/gemm/pack_weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/gemm/table.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/gemm/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

namespace {

using enum Denormals;
using enum NumberFormat;

// The target that this copy of the table is compiled for.
constexpr Target kOwn = HWY_TARGET == HWY_AVX3   ? Target::kAvx512Core
                        : HWY_TARGET == HWY_AVX2 ? Target::kAvx2
                        : HWY_TARGET == HWY_SSE4 ? Target::kSse4
                        : HWY_TARGET == HWY_NEON ? Target::kNeon
                                                 : Target::kPortable;

// Of each format's rows, the best comes first.
constexpr GemmKernel kKernels[] = {
// clang-format off
    // format, target, mr, nr, kr, lanes,
    //   pack_b, pack_a, multiply, denormals
#if HWY_TARGET == HWY_AVX3
    {kBFloat16, Target::kAvx512Bf16, kTileRows, kPanelWidth, 2, kLanes,
       &kBFloat16Packer, PackBFloat16Rows, MultiplyBFloat16, kFlush},
    {kDynamicInt8, Target::kAvx512Vnni, kTileRows, kPanelWidth, 4, kLanes,
       &kDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8Mixed, kKeep},
    {kInt8, Target::kAvx512Vnni, kTileRows, kPanelWidth, 4, kLanes,
       &kInt8Packer, PackInt8Rows, MultiplyInt8Mixed, kKeep},
    {kInt4Blocks, Target::kAvx512Vnni, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt4BlockPacker, QuantizeRowsByBlocks, MultiplyInt4BlocksMixed, kKeep},
    {kInt8Blocks, Target::kAvx512Vnni, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt8BlockPacker, QuantizeRowsByBlocks, MultiplyInt8BlocksMixed, kKeep},
#elif HWY_TARGET == HWY_AVX2
    {kDynamicInt8, Target::kAvxVnni, kTileRows, kPanelWidth, 4, kLanes,
       &kDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8Mixed, kKeep},
    {kInt8, Target::kAvxVnni, kTileRows, kPanelWidth, 4, kLanes,
       &kInt8Packer, PackInt8Rows, MultiplyInt8Mixed, kKeep},
    {kInt4Blocks, Target::kAvxVnni, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt4BlockPacker, QuantizeRowsByBlocks, MultiplyInt4BlocksMixed, kKeep},
    {kInt8Blocks, Target::kAvxVnni, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt8BlockPacker, QuantizeRowsByBlocks, MultiplyInt8BlocksMixed, kKeep},
#elif HWY_TARGET == HWY_NEON
    {kDynamicInt8, Target::kNeonI8mm, kTileRows, kPanelWidth, 4, kLanes,
       &kDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8Mixed, kKeep},
    {kInt8, Target::kNeonI8mm, kTileRows, kPanelWidth, 4, kLanes,
       &kInt8Packer, PackInt8Rows, MultiplyInt8Mixed, kKeep},
    {kDynamicInt8, Target::kNeonDot, kTileRows, kPanelWidth, 4, kLanes,
       &kDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8Signed, kKeep},
    {kInt8, Target::kNeonDot, kTileRows, kPanelWidth, 4, kLanes,
       &kInt8Packer, PackInt8Rows, MultiplyInt8Signed, kKeep},
#endif
#if HWY_TARGET <= HWY_AVX2
    {kDynamicInt8, kOwn, kWideningTileRows, kPanelWidth, 4, kLanes,
       &kLimitedDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8, kKeep},
    {kInt8, kOwn, kWideningTileRows, kPanelWidth, 4, kLanes,
       &kLimitedInt8Packer, PackInt8Rows, MultiplyInt8, kKeep},
#else
    {kDynamicInt8, kOwn, kWideningTileRows, kPanelWidth, 4, kLanes,
       &kDynamicInt8Packer, QuantizeRows, MultiplyDynamicInt8, kKeep},
    {kInt8, kOwn, kWideningTileRows, kPanelWidth, 4, kLanes,
       &kInt8Packer, PackInt8Rows, MultiplyInt8, kKeep},
#endif
    {kFloat32, kOwn, kTileRows, kPanelWidth, 1, kLanes,
       &kFloat32Packer, nullptr, MultiplyFloat32, kFlush},
    {kFloat16Weights, kOwn, kTileRows, kPanelWidth, 1, kLanes,
       &kFloat16Packer, nullptr, MultiplyFloat16Weights, kFlush},
    {kBFloat16Weights, kOwn, kTileRows, kPanelWidth, 1, kLanes,
       &kBFloat16WeightPacker, nullptr, MultiplyBFloat16Weights, kFlush},
    {kInt4Weights, kOwn, kTileRows, kPanelWidth, 1, kLanes,
       &kInt4BlockPacker, nullptr, MultiplyInt4Weights, kFlush},
    {kInt8Weights, kOwn, kTileRows, kPanelWidth, 1, kLanes,
       &kInt8BlockPacker, nullptr, MultiplyInt8Weights, kFlush},
    {kInt4Blocks, kOwn, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt4BlockPacker, QuantizeRowsByBlocks, MultiplyInt4Blocks, kKeep},
    {kInt8Blocks, kOwn, kBlockTileRows, kPanelWidth, 4, kLanes,
       &kInt8BlockPacker, QuantizeRowsByBlocks, MultiplyInt8Blocks, kKeep},
    {kBFloat16, kOwn, 1, kPanelWidth, 2, kLanes,
       &kBFloat16Packer, PackBFloat16RowsSlowly, MultiplyBFloat16Slowly, kFlush},
    // clang-format on
};

absl::Span<const GemmKernel> Table() { return kKernels; }

}  // namespace

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(Table);

std::string GemmKernel::Name() const {
  return absl::StrCat(FormatName(format), " ", mr, "x", nr, " ",
                      TargetName(target));
}

std::vector<const GemmKernel*> GemmKernels() {
  std::vector<const GemmKernel*> kernels;
  for (const GemmKernel& kernel : HWY_DYNAMIC_DISPATCH(Table)()) {
    if (kernel.target <= CurrentTarget()) kernels.push_back(&kernel);
  }
  return kernels;
}

const GemmKernel& FindGemmKernel(NumberFormat format) {
  const absl::Span<const GemmKernel> table = HWY_DYNAMIC_DISPATCH(Table)();
  return *std::ranges::find_if(table, [format](const GemmKernel& kernel) {
    return kernel.format == format && kernel.target <= CurrentTarget();
  });
}

}  // namespace inlay
#endif
