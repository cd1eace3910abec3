// Linear models and support vector machines, which are products and a little
// more.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/kernels/distances.h"
#include "engine/ops/ml/common.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

// The rows of an attribute, as the columns of a constant.
absl::StatusOr<Tensor> Transposed(const Node& node, const char* name,
                                  int64_t rows) {
  const absl::Span<const float> values = ListOf<float>(node, name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0)
    return Invalid("expected ", rows, " rows of ", name, ", got ",
                   values.size(), " numbers");
  const int64_t width = std::ssize(values) / rows;
  INLAY_ASSIGN_OR_RETURN(Tensor matrix,
                         Tensor::Allocate(DataType::kFloat32, {width, rows}));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    matrix.mutable_data<float>()[i % width * rows + i / width] = values[i];
  return matrix;
}

ValueId RowsFor(Expansion& nodes, const Node& node, const Tensor& matrix) {
  return nodes.Add("inlay.Rows", {node.inputs[0]},
                   {{"features", matrix.shape()[0]}});
}

// `name` has no number, or one for all of `count` columns, or one for each.
absl::StatusOr<ValueId> PlusAttribute(Expansion& nodes, const Node& node,
                                      ValueId x, const char* name,
                                      int64_t count) {
  const absl::Span<const float> values = ListOf<float>(node, name);
  if (values.empty()) return x;
  if (values.size() != 1)
    INLAY_RETURN_IF_ERROR(ExpectCount(name, values.size(), count));
  return nodes.Add(
      "Add",
      {x, nodes.Constant(Tensor::Of<float>({std::ssize(values)}, values))});
}

absl::StatusOr<ValueId> LinearScores(Expansion& nodes, const Node& node,
                                     int64_t count, const char* intercepts) {
  INLAY_ASSIGN_OR_RETURN(const Tensor weights,
                         Transposed(node, "coefficients", count));
  return PlusAttribute(nodes, node,
                       nodes.Add("MatMul", {RowsFor(nodes, node, weights),
                                            nodes.Constant(weights)}),
                       intercepts, count);
}

absl::Status ExpandLinearRegressor(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  INLAY_ASSIGN_OR_RETURN(
      const ValueId scores,
      LinearScores(nodes, node, node.Get<int64_t>("targets", 1), "intercepts"));
  SetRegression(nodes, node, scores, transform);
  return absl::OkStatus();
}

absl::Status ExpandLinearClassifier(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  INLAY_ASSIGN_OR_RETURN(
      const Tensor labels,
      OneOf(node, {"classlabels_ints", "classlabels_strings"}));
  const bool has_one_score =
      labels.size() == 2 && ListOf<float>(node, "intercepts").size() == 1;
  INLAY_ASSIGN_OR_RETURN(
      const ValueId scores,
      LinearScores(nodes, node, has_one_score ? 1 : labels.size(),
                   "intercepts"));
  if (has_one_score) {
    SetClasses(nodes, node, labels, Above(nodes, scores, 0),
               BothScores(nodes, scores, /*is_probability=*/true, transform),
               transform);
  } else {
    SetClasses(nodes, node, labels, Highest(nodes, scores), scores, transform);
  }
  return absl::OkStatus();
}

// [N, vectors]: the kernel of each row with each support vector.
absl::StatusOr<ValueId> Similarities(Expansion& nodes, const Node& node,
                                     int64_t vectors) {
  enum Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  INLAY_ASSIGN_OR_RETURN(
      const int kernel,
      ChooseWord(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  const auto given = node.Get<std::vector<float>>("kernel_params", {0, 0, 0});
  INLAY_RETURN_IF_ERROR(ExpectCount("kernel_params", given.size(), 3));
  const auto [gamma, offset, degree] = std::tie(given[0], given[1], given[2]);
  INLAY_ASSIGN_OR_RETURN(const Tensor support,
                         Transposed(node, "support_vectors", vectors));
  ValueId x =
      nodes.Add(kernel == kRadial ? "inlay.SquaredDistances" : "MatMul",
                {RowsFor(nodes, node, support), nodes.Constant(support)});
  if (kernel == kLinear) return x;
  if (kernel == kRadial)
    return nodes.Add("Exp", {nodes.Add("Mul", {x, nodes.Like(x, -gamma)})});
  x = nodes.Add("Add", {nodes.Add("Mul", {x, nodes.Like(x, gamma)}),
                        nodes.Like(x, offset)});
  return kernel == kSigmoid ? nodes.Add("Tanh", {x})
                            : nodes.Add("Pow", {x, nodes.Like(x, degree)});
}

absl::Status ExpandSvmRegressor(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  const auto vectors = node.Get<int64_t>("n_supports", 0);
  ValueId score = kNoValue;
  if (vectors == 0) {
    INLAY_ASSIGN_OR_RETURN(score, LinearScores(nodes, node, 1, "rho"));
  } else {
    INLAY_ASSIGN_OR_RETURN(const ValueId similar,
                           Similarities(nodes, node, vectors));
    INLAY_ASSIGN_OR_RETURN(const Tensor weights,
                           Transposed(node, "coefficients", 1));
    INLAY_RETURN_IF_ERROR(ExpectCount("coefficients", weights.size(), vectors));
    INLAY_ASSIGN_OR_RETURN(
        score,
        PlusAttribute(nodes, node,
                      nodes.Add("MatMul", {similar, nodes.Constant(weights)}),
                      "rho", 1));
  }
  if (node.Get<int64_t>("one_class", 0) != 0) {
    score =
        nodes.Add("Where", {nodes.Add("Greater", {score, nodes.Like(score, 0)}),
                            nodes.Like(score, 1), nodes.Like(score, -1)});
  }
  SetRegression(nodes, node, score, transform);
  return absl::OkStatus();
}

// Calls visit(index, i, j) for each pair of classes i < j, in LIBSVM's order.
template <typename Visit>
void ForEachPair(int64_t classes, Visit visit) {
  int64_t index = 0;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) visit(index++, i, j);
  }
}

// [N, pairs]. Each support vector has a coefficient against every other class.
absl::StatusOr<ValueId> Decisions(Expansion& nodes, const Node& node,
                                  IntSpan counts) {
  const int64_t classes = std::ssize(counts);
  const int64_t pairs = classes * (classes - 1) / 2;
  INLAY_RETURN_IF_ERROR(
      ExpectCount("rho", ListOf<float>(node, "rho").size(), pairs));
  if (std::ranges::min(counts) < 0)
    return Invalid("vectors_per_class is negative");
  const int64_t vectors =
      std::accumulate(counts.begin(), counts.end(), int64_t{0}, AddSizes);
  INLAY_ASSIGN_OR_RETURN(const ValueId similar,
                         Similarities(nodes, node, vectors));
  INLAY_ASSIGN_OR_RETURN(const Tensor weights,
                         Transposed(node, "coefficients", classes - 1));
  INLAY_RETURN_IF_ERROR(
      ExpectCount("coefficients", weights.size(), vectors * (classes - 1)));
  std::vector<ValueId> sums = nodes.AddMany(
      classes, "Split", {similar, nodes.List(counts)}, {{"axis", int64_t{1}}});
  absl::Span<const float> rest = weights.values<float>();
  for (int64_t i = 0; i < classes; ++i) {
    const Shape shape = {counts[i], classes - 1};
    sums[i] = nodes.Add(
        "MatMul", {sums[i], nodes.Constant(Tensor::Of<float>(
                                shape, rest.first(ElementCount(shape))))});
    rest.remove_prefix(ElementCount(shape));
  }
  const ValueId all = nodes.Add("Concat", sums, {{"axis", int64_t{1}}});
  std::vector<int64_t> firsts;
  std::vector<int64_t> seconds;
  ForEachPair(classes, [&](int64_t, int64_t i, int64_t j) {
    firsts.push_back(i * (classes - 1) + j - 1);
    seconds.push_back(j * (classes - 1) + i);
  });
  const auto pick = [&](IntSpan columns) {
    return nodes.Add("Gather", {all, nodes.List(columns)},
                     {{"axis", int64_t{1}}});
  };
  return PlusAttribute(nodes, node,
                       nodes.Add("Add", {pick(firsts), pick(seconds)}), "rho",
                       pairs);
}

absl::Status ExpandSvmClassifier(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  INLAY_ASSIGN_OR_RETURN(
      const Tensor labels,
      OneOf(node, {"classlabels_ints", "classlabels_strings"}));
  const int64_t classes = labels.size();
  const IntSpan counts = ListOf<int64_t>(node, "vectors_per_class");
  if (counts.empty()) {
    INLAY_ASSIGN_OR_RETURN(const ValueId scores,
                           LinearScores(nodes, node, classes, "rho"));
    SetClasses(nodes, node, labels, Highest(nodes, scores), scores, transform);
    return absl::OkStatus();
  }
  INLAY_RETURN_IF_ERROR(
      ExpectCount("vectors_per_class", counts.size(), classes));
  INLAY_ASSIGN_OR_RETURN(ValueId scores, Decisions(nodes, node, counts));
  const ValueId winner = Highest(
      nodes, nodes.Add("inlay.CountVotes", {scores}, {{"classes", classes}}));
  if (const auto slopes = ListOf<float>(node, "prob_a"); !slopes.empty()) {
    const int64_t pairs = classes * (classes - 1) / 2;
    INLAY_RETURN_IF_ERROR(ExpectCount("prob_a", slopes.size(), pairs));
    scores = nodes.Add(
        "Mul", {scores, nodes.Constant(Tensor::Of<float>({pairs}, slopes))});
    INLAY_ASSIGN_OR_RETURN(scores,
                           PlusAttribute(nodes, node, scores, "prob_b", pairs));
    scores = nodes.Add("inlay.CoupleProbabilities",
                       {nodes.Add("Sigmoid", {nodes.Add("Neg", {scores})})},
                       {{"classes", classes}});
  } else if (classes == 2) {
    scores =
        BothScores(nodes, scores, transform != Transform::kNone, transform);
  }
  SetClasses(nodes, node, labels, winner, scores, transform);
  return absl::OkStatus();
}

// The operators below are given float32 matrices that fit.

// From each row to each column. Differences keep the digits that the product
// form, |x|^2 + |y|^2 - 2xy, would lose.
absl::Status SquaredDistances(Op& op) {
  const int64_t depth = op.input(1).shape[0];
  const int64_t width = op.input(1).shape[1];
  return op.SetOutput(ForEachRow(
      op, "squared distances", op.inputs(), width, depth * width / 4,
      [=](const Buffers& buffers, const float* row, float* out) {
        SquareDistances(row, buffers.in<float>(1), depth, width, out);
      }));
}

absl::Status CountVotes(Op& op) {
  const int64_t classes = op.Int("classes");
  return op.SetOutput(ForEachRow(
      op, "votes", op.inputs(), classes, classes * classes,
      [=](const Buffers&, const float* decisions, float* votes) {
        std::fill_n(votes, classes, 0);
        ForEachPair(classes, [&](int64_t pair, int64_t i, int64_t j) {
          ++votes[decisions[pair] > 0 ? i : j];
        });
      }));
}

// The second method of Wu, Lin and Weng (2004), with LIBSVM's constants. It
// finds the p that sums to 1 and minimises p'Qp.
void Couple(int64_t classes, const float* pairwise, float* result) {
  constexpr double kLeast = 1e-7;
  constexpr int kMostRounds = 100;
  const double tolerance = 0.005 / static_cast<double>(classes);
  std::vector<double> q(classes * classes);
  ForEachPair(classes, [&](int64_t pair, int64_t i, int64_t j) {
    const double wins = std::clamp<double>(pairwise[pair], kLeast, 1 - kLeast);
    q[i * classes + i] += (1 - wins) * (1 - wins);
    q[j * classes + j] += wins * wins;
    q[i * classes + j] = q[j * classes + i] = -wins * (1 - wins);
  });
  std::vector<double> p(classes, 1 / static_cast<double>(classes));
  std::vector<double> qp(classes);
  for (int round = 0; round < kMostRounds; ++round) {
    for (int64_t i = 0; i < classes; ++i)
      qp[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
    double pqp = std::inner_product(p.begin(), p.end(), qp.begin(), 0.0);
    if (std::ranges::none_of(
            qp, [&](double x) { return std::abs(x - pqp) >= tolerance; }))
      break;
    for (int64_t i = 0; i < classes; ++i) {
      const double* row = &q[i * classes];
      const double step = (pqp - qp[i]) / row[i];
      p[i] += step;
      pqp = (pqp + step * (step * row[i] + 2 * qp[i])) /
            ((1 + step) * (1 + step));
      for (int64_t j = 0; j < classes; ++j) {
        qp[j] = (qp[j] + step * row[j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
  const bool is_unknown =
      std::ranges::any_of(qp, [](double x) { return std::isnan(x); });
  for (int64_t i = 0; i < classes; ++i)
    result[i] = is_unknown ? NAN : static_cast<float>(p[i]);
}

absl::Status CoupleProbabilities(Op& op) {
  const int64_t classes = op.Int("classes");
  return op.SetOutput(
      ForEachRow(op, "coupling", op.inputs(), classes, 20 * classes * classes,
                 [=](const Buffers&, const float* pairwise, float* out) {
                   Couple(classes, pairwise, out);
                 }));
}

constexpr OpDef kLinearModelOps[] = {
    {.name = "ai.onnx.ml.LinearClassifier",
     .inputs = "x",
     .attributes = "classlabels_ints:ints classlabels_strings:strings "
                   "coefficients:floats! intercepts:floats multi_class:int "
                   "post_transform:string",
     .max_outputs = 2,
     .expand = ExpandLinearClassifier},
    {.name = "ai.onnx.ml.LinearRegressor",
     .inputs = "x",
     .attributes = "coefficients:floats! intercepts:floats "
                   "post_transform:string targets:int",
     .expand = ExpandLinearRegressor},
    {.name = "ai.onnx.ml.SVMClassifier",
     .inputs = "x",
     .attributes =
         "classlabels_ints:ints classlabels_strings:strings "
         "coefficients:floats! kernel_params:floats kernel_type:string "
         "post_transform:string prob_a:floats prob_b:floats rho:floats "
         "support_vectors:floats vectors_per_class:ints",
     .max_outputs = 2,
     .expand = ExpandSvmClassifier},
    {.name = "ai.onnx.ml.SVMRegressor",
     .inputs = "x",
     .attributes = "coefficients:floats! kernel_params:floats "
                   "kernel_type:string n_supports:int one_class:int "
                   "post_transform:string rho:floats support_vectors:floats",
     .expand = ExpandSvmRegressor},
    {"inlay.CountVotes", "x", "classes:int!", CountVotes},
    {"inlay.CoupleProbabilities", "x", "classes:int!", CoupleProbabilities},
    {"inlay.SquaredDistances", "xx", "", SquaredDistances},
};

}  // namespace

absl::Span<const OpDef> LinearModelOps() { return kLinearModelOps; }

}  // namespace inlay
