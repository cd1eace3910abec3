// Element-wise work done as a product or a depthwise window stores its sums.
#include <utility>

#include "engine/fuse/fusions.h"
#include "engine/geometry/compose.h"

namespace inlay {
namespace {

using enum MapOp;

// A step with an epilogue, whose parts must be added in the order that they
// run.
class Weighted {
 public:
  static std::optional<Weighted> Of(Step* step) {
    if (step == nullptr) return std::nullopt;
    const Finish* finish = FinishOf(*step);
    if (finish != nullptr && finish->landing &&
        finish->landing->type != DataType::kFloat32)
      return std::nullopt;
    if (auto* product = step->As<MatMulStep>()) {
      return Weighted(*step, product->finish, product->batch, product->columns);
    }
    if (auto* window = step->As<WindowStep>()) {
      return Weighted(*step, window->finish, 1, window->channels);
    }
    return std::nullopt;
  }

  // Multiplying by a reciprocal would round differently: 41 * (1 / 41) < 1.
  bool Scale(float Epilogue::* by, std::optional<float> factor) {
    Epilogue& arithmetic = finish_.arithmetic;
    if (!factor || finish_.landing || arithmetic.*by != 1 ||
        arithmetic.divisor != 1 || step_.inputs[kBias].present() ||
        HasResidual() || IsNonlinear()) {
      return false;
    }
    arithmetic.*by = *factor;
    return true;
  }

  bool Add(const Operand& addend, bool is_weight) {
    if (HasResidual() || IsNonlinear()) return false;
    std::optional<View> view = Compose(step_.outputs[0].view, addend.view);
    const std::optional<View> starts =
        view ? ContiguousRows(*view, columns_) : std::nullopt;
    if (!starts) return false;
    const int64_t rows = starts->size() / batch_;
    std::optional<RowSplit> matrices = SplitRows(*starts, rows);
    // A single row's addend could be either. Products of different requests
    // may share a command only if they have the same bias.
    const bool takes_residual = step_.As<MatMulStep>() != nullptr;
    const bool has_choice = rows == 1 && takes_residual;
    const bool rounded = finish_.landing && finish_.landing->rounding;
    if (!rounded && !step_.inputs[kBias].present() &&
        (is_weight || !has_choice) && matrices &&
        matrices->inner == View::Repeat(rows)) {
      step_.inputs[kBias] = {addend.tensor,
                             matrices->outer.Append(columns_, 1)};
      return true;
    }
    if (!takes_residual) return false;
    step_.inputs[kResidual] = {addend.tensor, *std::move(view)};
    return true;
  }

  bool Clamp(std::optional<float> low, std::optional<float> high) {
    if (!low || !high || IsNonlinear()) return false;
    finish_.arithmetic.low = *low;
    finish_.arithmetic.high = *high;
    return true;
  }

  bool Activate(MapOp op) {
    if (finish_.activation) return false;
    finish_.activation = op;
    return true;
  }

 private:
  Weighted(Step& step, Finish& finish, int64_t batch, int64_t columns)
      : step_(step), finish_(finish), batch_(batch), columns_(columns) {}

  bool HasResidual() const {
    return step_.inputs.size() > kResidual && step_.inputs[kResidual].present();
  }
  bool IsNonlinear() const {
    return finish_.arithmetic.clamps() || finish_.activation;
  }

  Step& step_;
  Finish& finish_;
  int64_t batch_;
  int64_t columns_;
};

// Adds `step` to the epilogue that computes its input number `side`.
bool Extend(const Dataflow& flow, const Step& step, size_t side,
            Weighted weighted) {
  const MapOp op = *SoleOp(step);
  if (OperandCount(op) == 1) return weighted.Activate(op);
  if (op == kAdd) {
    const Operand& addend = step.inputs[1 - side];
    return weighted.Add(addend, flow.IsWeight(addend.tensor));
  }
  if (op == kMul) {
    return weighted.Scale(&Epilogue::scale, flow.Scalar(step.inputs[1 - side]));
  }
  if (side != 0) return false;
  const std::optional<float> second = flow.Scalar(step.inputs[1]);
  if (op == kDiv) return weighted.Scale(&Epilogue::divisor, second);
  return op == kClamp && weighted.Clamp(second, flow.Scalar(step.inputs[2]));
}

}  // namespace

void FuseIntoEpilogue(const Dataflow& flow, Step& step) {
  if (!SoleOp(step)) return;
  for (size_t side = 0; side < step.inputs.size(); ++side) {
    Step* producer = flow.PrivateProducer(step.inputs[side]);
    const std::optional<Weighted> weighted = Weighted::Of(producer);
    if (weighted && Extend(flow, step, side, *weighted)) {
      TakeOver(step, *producer);
      return ReadResidualAsBytes(flow, step);
    }
  }
}

}  // namespace inlay
