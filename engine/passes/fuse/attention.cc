// Attention that is written out as two products around a softmax.
#include <algorithm>

#include "engine/geometry/compose.h"
#include "engine/kernels/attention.h"
#include "engine/passes/fuse/fusions.h"

namespace inlay {
namespace {

using enum MapOp;

// With fewer queries, most lanes of the kernel would be idle.
constexpr int64_t kLeastQueries = 4;

// Scales and biases between the scores and their softmax.
constexpr int kMaxChain = 4;

// The softmax that `probabilities` is, perhaps with zeros for its NaNs.
const Step* FindSoftmax(const Dataflow& flow, const Operand& probabilities,
                        bool& zeroes_nan) {
  const Step* step = flow.PrivateProducer(probabilities);
  if (step != nullptr && SoleOp(*step) == kSelect) {
    const Operand& source = step->inputs[1];
    const Step* test = flow.Producer(step->inputs[2]);
    const auto* map = test != nullptr ? test->As<MapStep>() : nullptr;
    zeroes_nan = map != nullptr && map->program[0].op == kIsNan &&
                 test->inputs[0] == source &&
                 flow.Scalar(step->inputs[0]) == 0.0F &&
                 flow.reads(source.tensor) == 2;
    step = zeroes_nan ? flow.Producer(source) : nullptr;
  }
  const auto* normalize = step != nullptr ? step->As<NormalizeStep>() : nullptr;
  return normalize != nullptr && normalize->op == NormalizeOp::kSoftmax
             ? step
             : nullptr;
}

// If `step` multiplies or divides by a constant, its other operand and the
// factor.
std::optional<std::pair<const Operand*, float>> AsScaling(const Dataflow& flow,
                                                          const Step& step) {
  const std::optional<MapOp> op = SoleOp(step);
  for (int side = op == kMul ? 0 : 1; (op == kMul || op == kDiv) && side < 2;
       ++side) {
    if (const std::optional<float> by = flow.Scalar(step.inputs[side])) {
      return std::pair(&step.inputs[1 - side], op == kMul ? *by : 1 / *by);
    }
  }
  return std::nullopt;
}

struct Scores {
  const Step* product;
  float scale = 1;
  absl::InlinedVector<Operand, kMaxAttentionBiases> biases;
};

std::optional<Scores> FindScores(const Dataflow& flow, const Operand& operand,
                                 int links = kMaxChain) {
  const Step* step = flow.PrivateProducer(operand);
  if (step == nullptr || links < 0) return std::nullopt;
  if (step->As<MatMulStep>() != nullptr) return Scores{step};
  if (const auto scaling = AsScaling(flow, *step)) {
    std::optional<Scores> scores = FindScores(flow, *scaling->first, links - 1);
    if (!scores || !scores->biases.empty()) return std::nullopt;
    scores->scale *= scaling->second;
    return scores;
  }
  for (int side = 0; SoleOp(*step) == kAdd && side < 2; ++side) {
    std::optional<Scores> scores =
        FindScores(flow, step->inputs[side], links - 1);
    if (!scores || scores->biases.size() == kMaxAttentionBiases) continue;
    scores->biases.push_back(step->inputs[1 - side]);
    return scores;
  }
  return std::nullopt;
}

// Exporters scale the queries, or the queries and the keys, in passes of their
// own.
Operand Unscaled(const Dataflow& flow, const Operand& operand, float& scale) {
  const Step* step = flow.PrivateProducer(
      {operand.tensor, View::Dense(flow.size(operand.tensor))});
  const auto scaling = step != nullptr ? AsScaling(flow, *step) : std::nullopt;
  const std::optional<View> view =
      scaling ? Compose(operand.view, scaling->first->view) : std::nullopt;
  if (!view) return operand;
  scale *= scaling->second;
  return {scaling->first->tensor, *view};
}

}  // namespace

void RecogniseAttention(const Dataflow& flow, Step& step) {
  const MatMulStep values = *step.As<MatMulStep>();
  AttentionStep attention{.keys = values.depth, .width = values.columns};
  const Step* softmax =
      FindSoftmax(flow, step.inputs[kRows], attention.zeroes_nan);
  if (softmax == nullptr ||
      softmax->As<NormalizeStep>()->length != attention.keys)
    return;
  const std::optional<Scores> scores =
      FindScores(flow, softmax->inputs[NormalizeStep::kIn]);
  if (!scores) return;
  const Step& first = *scores->product;
  const MatMulStep& keys = *first.As<MatMulStep>();
  const auto in_order = [](const Step& product) {
    return product.outputs[0].view.IsContiguous() &&
           product.outputs[0].view.offset() == 0;
  };
  attention.queries =
      step.inputs[kRows].view.size() / values.batch / values.depth;
  attention.depth = keys.depth;
  attention.scale = scores->scale;
  if (keys.batch != values.batch || keys.columns != attention.keys ||
      !in_order(first) || !in_order(step) ||
      attention.queries < kLeastQueries ||
      std::max(attention.depth, attention.width) > kMaxHeadSize ||
      keys.has_panels || values.has_panels ||
      flow.IsWeight(first.inputs[kWeights].tensor) ||
      flow.IsWeight(step.inputs[kWeights].tensor)) {
    return;
  }
  step.inputs = {Unscaled(flow, first.inputs[kRows], attention.scale),
                 Unscaled(flow, first.inputs[kWeights], attention.scale),
                 step.inputs[kWeights]};
  step.inputs.insert(step.inputs.end(), scores->biases.begin(),
                     scores->biases.end());
  step.op = attention;
}

}  // namespace inlay
