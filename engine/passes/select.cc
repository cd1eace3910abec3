#include <optional>
#include <utility>

#include "engine/passes/fit.h"
#include "engine/passes/fused_blocks.h"
#include "engine/passes/passes.h"

namespace inlay {
namespace {

// Whether the operand's rows of `length` are the pixels of such images.
bool IsImages(const Operand& operand, int64_t length, int64_t height,
              int64_t width) {
  return !operand.present() ||
         SplitMatrices(SplitRows(operand.view, length)->outer, height, width);
}

// Winograd's transforms magnify rounding errors, so it stays in float32 under
// bfloat16, where it still beats a plain product.
std::optional<WinogradStep> AsWinograd(const Program& program, const Step& step,
                                       const CostModel& costs) {
  const MatMulStep& product = *step.As<MatMulStep>();
  const bool sums_floats = product.format == NumberFormat::kFloat32 ||
                           product.format == NumberFormat::kBFloat16;
  if (!sums_floats || product.batch != 1 || product.depth % 9 != 0 ||
      PackingTimeOf(program, step) != PackingTime::kWhilePlanning)
    return std::nullopt;
  const auto [starts, window] =
      *SplitRows(step.inputs[kRows].view, product.depth);
  if (starts.axes().size() < 2) return std::nullopt;
  const auto [height, down] = starts.axes().end()[-2];
  const auto [width, across] = starts.inner();
  const int64_t channels = product.depth / 9;
  if (window != View(0, {3, 3, channels}, {down, across, 1}) ||
      !CostModel::WinogradPays(height, width, channels, product.columns) ||
      !IsImages(step.outputs[0], product.columns, height, width) ||
      !IsImages(step.inputs[kResidual], product.columns, height, width))
    return std::nullopt;
  return WinogradStep{.height = height,
                      .width = width,
                      .channels = channels,
                      .filters = product.columns,
                      .epilogue = product.epilogue,
                      .kernel = &FindGemmKernel(NumberFormat::kFloat32),
                      .block_tiles = costs.WinogradBlockTiles(channels)};
}

void SelectKernel(MatMulStep& product, bool packed, const CostModel& costs) {
  product.kernel = &FindGemmKernel(product.format);
  product.blocking =
      costs.Blocking(*product.kernel, product.depth, product.columns, packed);
}

}  // namespace

// Winograd comes first. Whether a block can be fused may depend on the batch,
// and so must not decide how a product rounds.
void SelectKernels(Program& program, const CostModel& costs,
                   WeightStore* store) {
  for (Step& step : program.steps) {
    if (auto* recurrent = step.As<RecurrentStep>()) {
      const Operand* weights = &step.inputs[RecurrentStep::kStateWeights];
      for (MatMulStep& product : recurrent->products)
        SelectKernel(product, IsWholeWeight(program, *weights++), costs);
    }
    auto* product = step.As<MatMulStep>();
    if (product == nullptr) continue;
    if (const auto winograd = AsWinograd(program, step, costs)) {
      step.op = *winograd;
      continue;
    }
    const Operand& weights = step.inputs[kWeights];
    const PackingTime packing = PackingTimeOf(program, step);
    if (packing == PackingTime::kWhilePlanning &&
        product->format == NumberFormat::kFloat32 &&
        CostModel::Float16WeightsPay(product->depth, product->columns) &&
        store->FitsFloat16(program.tensors[weights.tensor].index))
      product->format = NumberFormat::kFloat16Weights;
    SelectKernel(*product, packing != PackingTime::kOnEachRun, costs);
  }
  FuseBlocks(program, costs);
}

}  // namespace inlay
