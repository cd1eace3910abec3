#include "engine/passes/cost_model.h"
#include "engine/passes/fit.h"
#include "engine/passes/passes.h"

namespace inlay {

void AssignNumberFormats(Program& program, Precision precision) {
  if (precision == Precision::kFloat32) return;
  const NumberFormat format = precision == Precision::kBFloat16
                                  ? NumberFormat::kBFloat16
                                  : NumberFormat::kDynamicInt8;
  for (Step& step : program.steps) {
    auto* attention = step.As<AttentionStep>();
    if (attention != nullptr && format == NumberFormat::kBFloat16)
      attention->format = format;

    auto* product = step.As<MatMulStep>();
    if (product == nullptr || product->format != NumberFormat::kFloat32)
      continue;
    // Rounding the weights pays only if they can be packed once, at load.
    const Operand& weights = step.inputs[kWeights];
    if (CostModel::LowPrecisionPays(format, product->depth, product->columns) &&
        PackingTimeOf(program, step) == PackingTime::kWhilePlanning &&
        InputFits(program, step, kWeights, weights))
      product->format = format;
  }
}

}  // namespace inlay
