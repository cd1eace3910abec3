// The stages of kernels/landing.h that a float product's epilogue lacks.
#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/fuse/fusions.h"
#include "engine/geometry/compose.h"

namespace inlay {
namespace {

using enum MapOp;

// Of a Quantize or Dequantize step, if its scale and zero point are constants.
std::optional<ByteScale> ByteScaleOf(const Dataflow& flow, const Step& step) {
  const std::optional<float> scale = flow.Scalar(step.inputs[1]);
  const std::optional<int32_t> zero = flow.ScalarByte(step.inputs[2]);
  if (!scale || !zero || *scale <= 0 || !IsOrdinaryScale(*scale))
    return std::nullopt;
  const auto low = static_cast<float>(
      (flow.type(step.inputs[2].tensor) == DataType::kInt8 ? -128 : 0) - *zero);
  return ByteScale{*scale, *zero, low, low + 255};
}

// Adds one Map's work to a step on bytes, if that is its next stage.
class Stages {
 public:
  Stages(const Dataflow& flow, Step& producer)
      : flow_(flow),
        step_(producer),
        finish_(*FinishOf(producer)),
        landing_(*finish_.landing) {}

  // The producer computes input number `side` of `map`.
  bool Extend(const Step& map, size_t side) {
    const MapInstruction& instruction = map.As<MapStep>()->program[0];
    const MapOp op = instruction.op;
    if (landing_.type == DataType::kInt32) {
      if (op == kAdd)
        return !Has(kSumBias) && SetColumns(kSumBias, map.inputs[1 - side]);
      if (op != kCast || instruction.result != DataType::kFloat32) return false;
      landing_.type = DataType::kFloat32;
      return true;
    }
    if (op == kMul)
      return landing_.type == DataType::kFloat32 && Scale(map.inputs[1 - side]);
    if (side != 0 || (op != kQuantize && op != kDequantize)) return false;
    const std::optional<ByteScale> steps = ByteScaleOf(flow_, map);
    return steps && (op == kQuantize ? Quantize(*steps, instruction.result)
                                     : Dequantize(*steps));
  }

 private:
  bool Has(WeightedInput input) const { return step_.inputs[input].present(); }

  // If the operand is the same for every row.
  bool SetColumns(WeightedInput input, const Operand& operand) {
    const auto* product = step_.As<MatMulStep>();
    const int64_t columns = product != nullptr
                                ? product->columns
                                : step_.As<WindowStep>()->channels;
    const std::optional<View> view =
        Compose(step_.outputs[0].view, operand.view);
    const std::optional<RowSplit> rows =
        view ? SplitRows(*view, columns) : std::nullopt;
    if (!rows ||
        (!rows->inner.IsContiguous() && rows->inner != View::Repeat(columns)))
      return false;
    const int64_t count =
        rows->outer.size() / (product != nullptr ? product->batch : 1);
    std::optional<RowSplit> matrices = SplitRows(rows->outer, count);
    if (!matrices || matrices->inner != View::Repeat(count)) return false;
    step_.inputs[input] = {operand.tensor, matrices->outer.Append(rows->inner)};
    return true;
  }

  bool Scale(const Operand& factor) {
    if (Has(kColumnScale) || Has(kBias) || Has(kResidual) ||
        landing_.rounding || finish_.activation || finish_.arithmetic.clamps())
      return false;
    // A dynamic model multiplies the request's scale by the weights'. Kept
    // apart, they let requests share the product.
    const Step* both = flow_.Computing(
        {factor.tensor, View::Dense(flow_.size(factor.tensor))}, kMul);
    for (int side = 0;
         both != nullptr && step_.As<MatMulStep>() != nullptr && side < 2;
         ++side) {
      const Operand& own = both->inputs[side];
      const Operand& other = both->inputs[1 - side];
      const std::optional<View> view = Compose(factor.view, other.view);
      if (flow_.size(own.tensor) != 1 || !flow_.IsWeight(other.tensor) ||
          !view || !SetColumns(kColumnScale, {other.tensor, *view}))
        continue;
      step_.inputs[kRowScale] = {own.tensor};
      return true;
    }
    return SetColumns(kColumnScale, factor);
  }

  // Rounding keeps order, so the clamp before it becomes a narrower range.
  bool Quantize(ByteScale steps, DataType type) {
    Epilogue& clamp = finish_.arithmetic;
    if (finish_.activation || !(clamp.low <= clamp.high)) return false;
    const auto nearest = [steps](float bound) {
      return std::clamp(std::nearbyint(bound / steps.scale), steps.low,
                        steps.high);
    };
    landing_.stored = {steps.scale, steps.zero, nearest(clamp.low),
                       nearest(clamp.high)};
    landing_.type = type;
    clamp = {};
    return true;
  }

  bool Dequantize(const ByteScale& steps) {
    const ByteScale& stored = landing_.stored;
    if (landing_.rounding || Has(kResidual) || steps.scale != stored.scale ||
        steps.zero != stored.zero)
      return false;
    landing_.rounding = std::exchange(landing_.stored, {});
    landing_.type = DataType::kFloat32;
    return true;
  }

  const Dataflow& flow_;
  Step& step_;
  Finish& finish_;
  Landing& landing_;
};

}  // namespace

void FuseIntoLanding(const Dataflow& flow, Step& step) {
  if (step.As<MapStep>()->program.size() != 1) return;
  for (size_t side = 0; side < step.inputs.size(); ++side) {
    Step* producer = flow.PrivateProducer(step.inputs[side]);
    if (producer != nullptr && IsOnBytes(*producer) &&
        Stages(flow, *producer).Extend(step, side))
      return TakeOver(step, *producer);
  }
}

void ReadResidualAsBytes(const Dataflow& flow, Step& product) {
  if (!IsOnBytes(product) || !product.inputs[kResidual].present()) return;
  Operand& residual = product.inputs[kResidual];
  const Step* source = flow.Computing(
      {residual.tensor, View::Dense(flow.size(residual.tensor))}, kDequantize);
  const std::optional<ByteScale> steps =
      source != nullptr ? ByteScaleOf(flow, *source) : std::nullopt;
  const std::optional<View> view =
      steps ? Compose(residual.view, source->inputs[0].view) : std::nullopt;
  if (!view || !ContiguousRows(*view, product.As<MatMulStep>()->columns))
    return;
  residual = {source->inputs[0].tensor, *view};
  Landing& landing = *FinishOf(product)->landing;
  landing.residual_type = flow.type(residual.tensor);
  landing.residual = *steps;
}

}  // namespace inlay
