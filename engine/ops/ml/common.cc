#include "engine/ops/ml/common.h"

#include <algorithm>
#include <numbers>

#include "absl/strings/str_join.h"
#include "engine/ops/registry.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

using enum MapOp;

// ONNX Runtime's: Winitzki's approximation of the inverse of erf.
Value Probit(Op& op, const Value& p) {
  constexpr double kA = 0.147;
  const Value x = op.With(kSub, op.With(kMul, p, 2), 1);
  const Value one = op.Scalar(p.type, 1);
  const Value log = op.Map(
      kLog, {op.Map(kMul, {op.Map(kSub, {one, x}), op.Map(kAdd, {one, x})})});
  const Value v = op.With(kAdd, op.With(kMul, log, 0.5), 2 / (3.14159 * kA));
  const Value root = op.Map(
      kSqrt, {op.Map(kSub, {op.Map(kMul, {v, v}), op.With(kDiv, log, kA)})});
  const Value size = op.Map(kSqrt, {op.With(kMax, op.Map(kSub, {root, v}), 0)});
  return op.Map(kMul,
                {op.With(kMul, op.Map(kSign, {x}), std::numbers::sqrt2), size});
}

absl::Status TransformScores(Op& op) {
  const Value& x = op.input(0);
  INLAY_RETURN_IF_ERROR(ExpectRank(x, 2, "the scores"));
  const auto transform = static_cast<Transform>(op.Int("transform"));
  if (transform == Transform::kNone || x.size() == 0) return op.SetOutput(x);
  if (transform == Transform::kLogistic)
    return op.SetOutput(op.Map(kSigmoid, {x}));
  if (transform == Transform::kProbit) return op.SetOutput(Probit(op, x));
  if (transform == Transform::kSoftmax)
    return op.SetOutput(op.Normalize(NormalizeOp::kSoftmax, x, x.shape[1]));
  // A score of zero stays zero.
  constexpr double kNearZero = 1e-7;
  const Value is_zero = op.With(kLessOrEqual, op.Map(kAbs, {x}), kNearZero);
  const Value rest = op.Select(is_zero, op.Scalar(x.type, -kInfinity), x);
  return op.SetOutput(
      op.Select(is_zero, op.Scalar(x.type, 0),
                op.Normalize(NormalizeOp::kSoftmax, rest, x.shape[1])));
}

absl::Status Rows(Op& op) {
  const Value x = RealRows(op, op.input(0));
  if (op.ok() && x.shape[1] != op.Int("features"))
    return Invalid("expected ", op.Int("features"), " features, got ",
                   x.shape[1]);
  return op.SetOutput(op.Cast(x, DataType::kFloat32));
}

// skl2onnx declares doubles for a model that was trained on them.
bool IsDeclaredDouble(const Graph& graph, ValueId value) {
  return std::ranges::any_of(graph.outputs, [&](const Graph::ValueInfo& info) {
    return info.value == value && info.spec.type == DataType::kFloat64;
  });
}

void SetScores(Expansion& nodes, ValueId output, ValueId scores,
               Transform transform) {
  const ValueId result =
      nodes.Add("inlay.TransformScores", {scores},
                {{"transform", static_cast<int64_t>(transform)}});
  nodes.AddTo({output}, "Cast", {result},
              {{"to", IsDeclaredDouble(nodes.graph(), output) ? kFloat64Code
                                                              : kFloat32Code}});
}

constexpr OpDef kScoreOps[] = {
    {"inlay.Rows", "x", "features:int!", Rows},
    {"inlay.TransformScores", "x", "transform:int!", Wide<TransformScores>},
};

}  // namespace

absl::Span<const OpDef> ScoreOps() { return kScoreOps; }

absl::StatusOr<std::vector<double>> RealsOf(const Node& node,
                                            const std::string& name) {
  auto found = node.attributes.find(name + "_as_tensor");
  if (found == node.attributes.end()) found = node.attributes.find(name);
  std::vector<double> reals;
  if (found == node.attributes.end()) return reals;
  const std::optional<Tensor> tensor = AsTensor(found->second);
  if (!tensor || tensor->type() == DataType::kString)
    return Invalid("expected numbers in ", Quote(found->first));
  VisitType(tensor->type(), [&]<typename T>(T) {
    using Number = std::conditional_t<std::is_class_v<T>, float, double>;
    reals.reserve(tensor->size());
    for (const T value : tensor->values<T>())
      reals.push_back(static_cast<Number>(value));
  });
  return reals;
}

absl::StatusOr<Tensor> OneOf(const Node& node,
                             std::initializer_list<const char*> names) {
  std::vector<Tensor> given;
  for (const char* name : names) {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end()) continue;
    const Tensor tensor = AsTensor(found->second).value_or(Tensor());
    if (tensor.size() > 0) given.push_back(tensor.Reshaped({tensor.size()}));
  }
  if (given.size() == 1) return given[0];
  return Invalid("expected one of ", absl::StrJoin(names, ", "), "; got ",
                 given.size());
}

absl::Status ExpectCount(std::string_view name, size_t count, size_t expected) {
  if (count == expected) return absl::OkStatus();
  return Invalid("expected ", expected, " of ", std::string(name), ", got ",
                 count);
}

Value RealRows(Op& op, const Value& x) {
  if (x.rank() != 1 && x.rank() != 2) {
    op.Fail(
        Invalid("expected rows of shape [N,C], got ", ShapeString(x.shape)));
    return op.Empty(DataType::kFloat32, {0, 0});
  }
  const Value rows = x.rank() == 2 ? x : Reshape(op, x, {1, x.size()});
  return x.type == DataType::kFloat64 ? rows
                                      : op.Cast(rows, DataType::kFloat32);
}

absl::StatusOr<Transform> TransformOf(const Node& node) {
  INLAY_ASSIGN_OR_RETURN(
      const int index,
      ChooseWord(node, "post_transform",
                 {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
  return static_cast<Transform>(index);
}

void SetRegression(Expansion& nodes, const Node& node, ValueId scores,
                   Transform transform) {
  SetScores(nodes, node.output(0), scores, transform);
}

void SetClasses(Expansion& nodes, const Node& node, const Tensor& labels,
                ValueId winner, ValueId scores, Transform transform) {
  if (node.output(0) != kNoValue)
    nodes.AddTo({node.output(0)}, "Gather", {nodes.Constant(labels), winner});
  if (node.output(1) != kNoValue)
    SetScores(nodes, node.output(1), scores, transform);
}

ValueId Highest(Expansion& nodes, ValueId scores) {
  return nodes.Add("ArgMax", {scores},
                   {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
}

ValueId Above(Expansion& nodes, ValueId score, double threshold) {
  const ValueId above =
      nodes.Add("Greater", {score, nodes.Like(score, threshold)});
  return nodes.Add("Squeeze", {nodes.Add("Cast", {above}, {{"to", kInt64Code}}),
                               nodes.List({1})});
}

ValueId BothScores(Expansion& nodes, ValueId score, bool is_probability,
                   Transform transform) {
  const ValueId first = is_probability && transform != Transform::kLogistic
                            ? nodes.Add("Sub", {nodes.Like(score, 1), score})
                            : nodes.Add("Neg", {score});
  return nodes.Add("Concat", {first, score}, {{"axis", int64_t{1}}});
}

}  // namespace inlay
