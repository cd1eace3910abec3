// Layer normalisation that is written out as arithmetic, and its scale and
// bias.
#include <utility>

#include "engine/fuse/fusions.h"

namespace inlay {
namespace {

using enum MapOp;

// The step that computes one number per row by `op`, if `operand` repeats each
// along its row.
const Step* PerRow(const Dataflow& flow, const Operand& operand, int64_t length,
                   MapOp op) {
  const int64_t rows = flow.size(operand.tensor);
  if (operand.view != View::Dense(rows).Append(length, 0)) return nullptr;
  return flow.Computing({operand.tensor, View::Dense(rows)}, op);
}

// If the division `mean` gives the means of rows of `length`, those rows.
const Operand* MeanOf(const Dataflow& flow, const Step* mean, int64_t length) {
  if (mean == nullptr ||
      flow.Scalar(mean->inputs[1]) != static_cast<float>(length)) {
    return nullptr;
  }
  const Step* sum = flow.Producer(mean->inputs[0]);
  const auto* reduce = sum != nullptr ? sum->As<ReduceStep>() : nullptr;
  if (reduce == nullptr || reduce->op != ReduceOp::kSum ||
      reduce->length != length) {
    return nullptr;
  }
  return &sum->inputs[0];
}

}  // namespace

// d / sqrt(mean(d * d) + epsilon), where d = x - mean(x).
void RecogniseLayerNorm(const Dataflow& flow, Step& step) {
  if (SoleOp(step) != kDiv) return;
  const Operand& centred = step.inputs[0];
  const Step* difference = flow.Computing(centred, kSub);
  if (difference == nullptr) return;
  const int64_t length = centred.view.size() / flow.size(step.inputs[1].tensor);
  const Operand* x =
      MeanOf(flow, PerRow(flow, difference->inputs[1], length, kDiv), length);
  if (x == nullptr || *x != difference->inputs[0]) return;

  const Step* root = PerRow(flow, step.inputs[1], length, kSqrt);
  const Step* add =
      root != nullptr ? flow.Computing(root->inputs[0], kAdd) : nullptr;
  for (int side = 0; add != nullptr && side < 2; ++side) {
    const std::optional<float> epsilon = flow.Scalar(add->inputs[side]);
    const Operand* squares =
        MeanOf(flow, flow.Computing(add->inputs[1 - side], kDiv), length);
    const Step* square =
        squares != nullptr ? flow.Computing(*squares, kMul) : nullptr;
    if (epsilon && square != nullptr && square->inputs[0] == centred &&
        square->inputs[1] == centred) {
      step.op = NormalizeStep{NormalizeOp::kLayerNorm, length, *epsilon};
      step.inputs = {*x, {}, {}};
      return;
    }
  }
}

void FuseIntoLayerNorm(const Dataflow& flow, Step& step) {
  const std::optional<MapOp> op = SoleOp(step);
  if (op != kMul && op != kAdd) return;
  const int slot = op == kMul ? NormalizeStep::kScale : NormalizeStep::kBias;
  for (int side = 0; side < 2; ++side) {
    Step* producer = flow.PrivateProducer(step.inputs[side]);
    const auto* norm =
        producer != nullptr ? producer->As<NormalizeStep>() : nullptr;
    if (norm == nullptr || IsSoftmax(norm->op) ||
        producer->inputs[slot].present() ||
        producer->inputs[NormalizeStep::kBias].present()) {
      continue;
    }
    const Operand& other = step.inputs[1 - side];
    const View row = View(other.view.offset()).Append(norm->length, 1);
    if (other.view !=
        View::Repeat(other.view.size() / norm->length).Append(row)) {
      continue;
    }
    producer->inputs[slot] = {other.tensor, row};
    return TakeOver(step, *producer);
  }
}

}  // namespace inlay
