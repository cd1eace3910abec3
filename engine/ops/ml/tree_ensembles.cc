// ONNX's tree ensembles, each of which becomes a Forest.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "engine/graph/forest_node.h"
#include "engine/ops/ml/common.h"
#include "engine/ops/registry.h"
#include "engine/tensor/quote.h"
#include "engine/trees/predict.h"

namespace inlay {
namespace {

// In the order of TreeEnsemble's codes.
enum class Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember };
constexpr absl::string_view kModeNames[] = {"BRANCH_LEQ", "BRANCH_LT",
                                            "BRANCH_GTE", "BRANCH_GT",
                                            "BRANCH_EQ",  "BRANCH_NEQ"};

// `split` is as the file has it, but for its test. For kMember its set is the
// forest's last.
void AddSplit(Mode mode, Forest::Split split, Forest& forest) {
  using enum Forest::Test;
  if (mode == Mode::kEq || mode == Mode::kNeq)
    forest.sets.push_back({split.threshold});
  split.set = static_cast<int32_t>(forest.sets.size()) - 1;
  split.test = mode >= Mode::kEq                         ? kMember
               : mode == Mode::kLeq || mode == Mode::kGt ? kLessOrEqual
                                                         : kLess;
  split.missing_is_yes |= mode == Mode::kNeq;  // As IEEE 754 has it.
  if (mode == Mode::kNeq || ((mode == Mode::kGte || mode == Mode::kGt) &&
                             !std::isnan(split.threshold))) {
    std::swap(split.yes, split.no);
    split.missing_is_yes = !split.missing_is_yes;
  }
  forest.splits.push_back(split);
}

// Lists of integers, each of which must have `count`. Keeps the first error.
class Columns {
 public:
  Columns(const Node& node, size_t count) : node_(node), count_(count) {}

  IntSpan Get(const std::string& name) {
    const IntSpan list = ListOf<int64_t>(node_, name);
    status.Update(ExpectCount(name, list.size(), count_));
    return list;
  }
  // It is empty if it is absent.
  IntSpan Optional(const std::string& name) {
    return ListOf<int64_t>(node_, name).empty() ? IntSpan() : Get(name);
  }
  std::vector<double> Reals(const std::string& name) {
    absl::StatusOr<std::vector<double>> reals = RealsOf(node_, name);
    status.Update(reals.ok() ? ExpectCount(name, reals->size(), count_)
                             : reals.status());
    return std::move(reals).value_or(std::vector<double>());
  }

  absl::Status status;

 private:
  const Node& node_;
  const size_t count_;
};

DataType SumType(const Node& node, const std::string& weights) {
  const auto* tensor = node.Find<Tensor>(weights);
  return tensor != nullptr && tensor->type() == DataType::kFloat64
             ? DataType::kFloat64
             : DataType::kFloat32;
}

// The older operators name a node by its tree and its id. A tree's first node
// is its root.
class NamedNodes {
 public:
  // `prefix` is that of the weights' attributes.
  static absl::StatusOr<Forest> Read(const Node& node,
                                     const std::string& prefix) {
    NamedNodes nodes;
    INLAY_RETURN_IF_ERROR(nodes.ReadSplits(node));
    INLAY_RETURN_IF_ERROR(nodes.ReadWeights(node, prefix));
    return std::move(nodes.forest_);
  }

 private:
  absl::StatusOr<Forest::Child> Find(int64_t tree, int64_t id) const {
    const auto found = children_.find(std::pair(tree, id));
    if (found != children_.end()) return found->second;
    return Invalid("tree ", tree, " has no node ", id);
  }

  absl::Status ReadSplits(const Node& node) {
    const auto modes = ListOf<std::string>(node, "nodes_modes");
    Columns columns(node, modes.size());
    const IntSpan trees = columns.Get("nodes_treeids");
    const IntSpan ids = columns.Get("nodes_nodeids");
    const IntSpan features = columns.Get("nodes_featureids");
    const IntSpan yes = columns.Get("nodes_truenodeids");
    const IntSpan no = columns.Get("nodes_falsenodeids");
    const IntSpan missing = columns.Optional("nodes_missing_value_tracks_true");
    const std::vector<double> thresholds = columns.Reals("nodes_values");
    INLAY_RETURN_IF_ERROR(columns.status);
    std::set<int64_t> seen;
    int64_t splits = 0;
    children_.reserve(modes.size());
    for (size_t i = 0; i < modes.size(); ++i) {
      const Forest::Child child =
          modes[i] == "LEAF" ? ~forest_.leaves++ : splits++;
      if (!children_.try_emplace(std::pair(trees[i], ids[i]), child).second)
        return Invalid("tree ", trees[i], " has node ", ids[i], " twice");
      if (seen.insert(trees[i]).second) forest_.roots.push_back(child);
    }
    forest_.splits.reserve(splits);
    for (size_t i = 0; i < modes.size(); ++i) {
      if (modes[i] == "LEAF") continue;
      const auto* mode = std::ranges::find(kModeNames, modes[i]);
      if (mode == std::end(kModeNames))
        return Invalid("the mode ", Quote(modes[i]), " is unknown");
      Forest::Split split{
          .feature = features[i],
          .threshold = thresholds[i],
          .missing_is_yes = !missing.empty() && missing[i] != 0};
      INLAY_ASSIGN_OR_RETURN(split.yes, Find(trees[i], yes[i]));
      INLAY_ASSIGN_OR_RETURN(split.no, Find(trees[i], no[i]));
      AddSplit(static_cast<Mode>(mode - kModeNames), split, forest_);
    }
    return absl::OkStatus();
  }

  absl::Status ReadWeights(const Node& node, const std::string& prefix) {
    const IntSpan targets = ListOf<int64_t>(node, prefix + "_ids");
    Columns columns(node, targets.size());
    const IntSpan trees = columns.Get(prefix + "_treeids");
    const IntSpan ids = columns.Get(prefix + "_nodeids");
    const std::vector<double> values = columns.Reals(prefix + "_weights");
    INLAY_RETURN_IF_ERROR(columns.status);
    forest_.sum_type = SumType(node, prefix + "_weights_as_tensor");
    forest_.weights.reserve(targets.size());
    for (size_t i = 0; i < targets.size(); ++i) {
      INLAY_ASSIGN_OR_RETURN(const Forest::Child leaf, Find(trees[i], ids[i]));
      // Old converters gave weights to splits too, which count for nothing.
      if (leaf < 0) forest_.weights.push_back({~leaf, targets[i], values[i]});
    }
    return absl::OkStatus();
  }

  Forest forest_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, Forest::Child> children_;
};

// In the order of TreeEnsemble's codes.
enum class Aggregation : uint8_t { kAverage, kSum, kMin, kMax };

// The base values are added last, as in ONNX Runtime.
absl::StatusOr<ValueId> Scores(Expansion& nodes, ValueId x, Forest& forest,
                               Aggregation aggregation,
                               const std::vector<double>& base) {
  if (!base.empty())
    INLAY_RETURN_IF_ERROR(
        ExpectCount("base_values", base.size(), forest.targets));
  if (aggregation == Aggregation::kMin)
    forest.aggregate = Forest::Aggregate::kMin;
  if (aggregation == Aggregation::kMax)
    forest.aggregate = Forest::Aggregate::kMax;
  INLAY_ASSIGN_OR_RETURN(ValueId scores, AddForest(nodes, x, forest));
  if (aggregation == Aggregation::kAverage) {
    scores = nodes.Add(
        "Div",
        {scores, nodes.Like(scores, static_cast<double>(forest.roots.size()))});
  } else if (aggregation != Aggregation::kSum) {
    scores = nodes.Add(
        "Where", {nodes.Add("IsNaN", {scores}), nodes.Like(scores, 0), scores});
  }
  if (base.empty()) return scores;
  const ValueId doubles =
      nodes.Constant(Tensor::Of<double>({forest.targets}, base));
  return nodes.Add("Add", {scores, nodes.Add("CastLike", {doubles, scores})});
}

absl::Status ExpandTreeRegressor(const Node& node, Graph& graph) {
  INLAY_ASSIGN_OR_RETURN(Forest forest, NamedNodes::Read(node, "target"));
  forest.targets = node.Get<int64_t>("n_targets", 1);
  // ONNX Runtime then reads only a leaf's first weight, and skl2onnx relies on
  // that.
  if (forest.targets == 1) {
    std::vector<int> counts(forest.leaves);
    std::erase_if(forest.weights, [&](const Forest::Weight& weight) {
      return counts[weight.leaf]++ > 0;
    });
  }
  INLAY_ASSIGN_OR_RETURN(
      const int word,
      ChooseWord(node, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const auto aggregation = static_cast<Aggregation>(word < 2 ? 1 - word : word);
  INLAY_ASSIGN_OR_RETURN(const std::vector<double> base,
                         RealsOf(node, "base_values"));
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(
      const ValueId scores,
      Scores(nodes, node.inputs[0], forest, aggregation, base));
  SetRegression(nodes, node, scores, transform);
  return absl::OkStatus();
}

// Of two classes, converters give weights only for one. Whichever they name,
// those are the second's: probabilities if none is negative, or else margins.
absl::Status ExpandTreeClassifier(const Node& node, Graph& graph) {
  INLAY_ASSIGN_OR_RETURN(Forest forest, NamedNodes::Read(node, "class"));
  INLAY_ASSIGN_OR_RETURN(
      const Tensor labels,
      OneOf(node, {"classlabels_int64s", "classlabels_strings"}));
  INLAY_ASSIGN_OR_RETURN(std::vector<double> base,
                         RealsOf(node, "base_values"));
  INLAY_ASSIGN_OR_RETURN(const Transform transform, TransformOf(node));
  const auto all_weights = [&](auto holds) {
    return std::ranges::all_of(forest.weights, holds);
  };
  const auto all_are_for = [&](int64_t target) {
    return all_weights(
        [=](const Forest::Weight& weight) { return weight.target == target; });
  };
  const bool has_one_score =
      labels.size() == 2 && (all_are_for(0) || all_are_for(1));
  forest.targets = has_one_score ? 1 : labels.size();
  if (has_one_score) {
    if (base.size() == 2) base = {base[all_are_for(0) ? 0 : 1]};
    for (Forest::Weight& weight : forest.weights) weight.target = 0;
  }
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(
      const ValueId scores,
      Scores(nodes, node.inputs[0], forest, Aggregation::kSum, base));
  if (!has_one_score) {
    SetClasses(nodes, node, labels, Highest(nodes, scores), scores, transform);
    return absl::OkStatus();
  }
  const bool is_probability = all_weights(
      [](const Forest::Weight& weight) { return weight.value >= 0; });
  SetClasses(nodes, node, labels,
             Above(nodes, scores, is_probability ? 0.5 : 0),
             BothScores(nodes, scores, is_probability, transform), transform);
  return absl::OkStatus();
}

absl::Status ReadIndexedSplits(const Node& node, Forest& forest) {
  const IntSpan features = ListOf<int64_t>(node, "nodes_featureids");
  Columns columns(node, features.size());
  const IntSpan yes = columns.Get("nodes_truenodeids");
  const IntSpan no = columns.Get("nodes_falsenodeids");
  const IntSpan yes_is_leaf = columns.Get("nodes_trueleafs");
  const IntSpan no_is_leaf = columns.Get("nodes_falseleafs");
  const IntSpan missing = columns.Optional("nodes_missing_value_tracks_true");
  const std::vector<double> modes = columns.Reals("nodes_modes");
  const std::vector<double> thresholds = columns.Reals("nodes_splits");
  INLAY_RETURN_IF_ERROR(columns.status);
  INLAY_ASSIGN_OR_RETURN(const std::vector<double> members,
                         RealsOf(node, "membership_values"));
  auto member = members.begin();
  for (size_t i = 0; i < features.size(); ++i) {
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Mode::kMember)))
      return Invalid("the mode ", modes[i], " is unknown");
    if (yes[i] < 0 || no[i] < 0) return Invalid("a child is out of range");
    const auto mode = static_cast<Mode>(modes[i]);
    if (mode == Mode::kMember) {
      if (member == members.end())
        return Invalid("membership_values has too few sets");
      const auto end = std::find_if(member, members.end(),
                                    [](double x) { return std::isnan(x); });
      forest.sets.emplace_back(member, end);
      member = end == members.end() ? end : end + 1;
    }
    AddSplit(mode,
             {.feature = features[i],
              .yes = yes_is_leaf[i] != 0 ? ~yes[i] : yes[i],
              .no = no_is_leaf[i] != 0 ? ~no[i] : no[i],
              .threshold = thresholds[i],
              .missing_is_yes = !missing.empty() && missing[i] != 0},
             forest);
  }
  return absl::OkStatus();
}

absl::Status ExpandTreeEnsemble(const Node& node, Graph& graph) {
  const IntSpan roots = ListOf<int64_t>(node, "tree_roots");
  const IntSpan targets = ListOf<int64_t>(node, "leaf_targetids");
  Forest forest{.roots = {roots.begin(), roots.end()},
                .leaves = std::ssize(targets),
                .targets = node.Get<int64_t>("n_targets", 1),
                .sum_type = SumType(node, "leaf_weights")};
  if (std::ranges::any_of(roots, [](int64_t root) { return root < 0; }))
    return Invalid("a root is out of range");
  INLAY_RETURN_IF_ERROR(ReadIndexedSplits(node, forest));
  Columns columns(node, targets.size());
  const std::vector<double> values = columns.Reals("leaf_weights");
  INLAY_RETURN_IF_ERROR(columns.status);
  for (int64_t leaf = 0; leaf < forest.leaves; ++leaf)
    forest.weights.push_back({leaf, targets[leaf], values[leaf]});
  const auto aggregation = node.Get<int64_t>("aggregate_function", 1);
  const auto transform = node.Get<int64_t>("post_transform", 0);
  if (aggregation < 0 || aggregation > static_cast<int>(Aggregation::kMax))
    return Invalid("aggregate_function ", aggregation, " is unknown");
  if (transform < 0 || transform > static_cast<int>(Transform::kProbit))
    return Invalid("post_transform ", transform, " is unknown");
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const ValueId scores,
                         Scores(nodes, node.inputs[0], forest,
                                static_cast<Aggregation>(aggregation), {}));
  nodes.AddTo(
      node.outputs, "CastLike",
      {nodes.Add("inlay.TransformScores", {scores}, {{"transform", transform}}),
       node.inputs[0]});
  return absl::OkStatus();
}

absl::Status LowerForest(Op& op) {
  const Value x = RealRows(op, op.input(0));
  INLAY_RETURN_IF_ERROR(op.status());
  const Prediction job{
      .sizes = {op.Int("features"), op.Int("columns"), op.Int("trees"),
                op.Int("targets"), op.Int("steps")},
      .rows = x.shape[0],
      .width = x.shape[1],
      .row_type = x.type,
      .sum_type =
          op.Int("doubles") != 0 ? DataType::kFloat64 : DataType::kFloat32};
  if (job.width < job.sizes.features)
    return Invalid("the trees read ", job.sizes.features,
                   " features, but a row has ", job.width);
  const Shape shape = {job.rows, job.sizes.targets};
  if (!op.Admit(job.sum_type, shape))
    return op.SetOutput(op.Empty(job.sum_type, shape));
  return op.SetOutput(op.Call(
      job.MakeRoutine(), {x, op.input(1)},
      {{job.sum_type, shape}, {DataType::kInt32, {job.ScratchKeys()}}})[0]);
}

#define INLAY_NAMED_NODES                                                    \
  "base_values:floats base_values_as_tensor:tensor nodes_falsenodeids:ints " \
  "nodes_featureids:ints "                                                   \
  "nodes_hitrates:floats nodes_hitrates_as_tensor:tensor "                   \
  "nodes_missing_value_tracks_true:ints "                                    \
  "nodes_modes:strings nodes_nodeids:ints nodes_treeids:ints "               \
  "nodes_truenodeids:ints "                                                  \
  "nodes_values:floats nodes_values_as_tensor:tensor post_transform:string "

constexpr OpDef kTreeOps[] = {
    {.name = "ai.onnx.ml.TreeEnsemble",
     .inputs = "x",
     .attributes =
         "aggregate_function:int leaf_targetids:ints! leaf_weights:tensor! "
         "membership_values:tensor "
         "n_targets:int nodes_falseleafs:ints! nodes_falsenodeids:ints! "
         "nodes_featureids:ints! "
         "nodes_hitrates:tensor nodes_missing_value_tracks_true:ints "
         "nodes_modes:tensor! "
         "nodes_splits:tensor! nodes_trueleafs:ints! nodes_truenodeids:ints! "
         "post_transform:int tree_roots:ints!",
     .expand = ExpandTreeEnsemble},
    {.name = "ai.onnx.ml.TreeEnsembleClassifier",
     .inputs = "x",
     .attributes = INLAY_NAMED_NODES
     "class_ids:ints class_nodeids:ints class_treeids:ints "
     "class_weights:floats "
     "class_weights_as_tensor:tensor classlabels_int64s:ints "
     "classlabels_strings:strings",
     .max_outputs = 2,
     .expand = ExpandTreeClassifier},
    {.name = "ai.onnx.ml.TreeEnsembleRegressor",
     .inputs = "x",
     .attributes =
         INLAY_NAMED_NODES "aggregate_function:string n_targets:int "
                           "target_ids:ints target_nodeids:ints "
                           "target_treeids:ints target_weights:floats "
                           "target_weights_as_tensor:tensor",
     .expand = ExpandTreeRegressor},
    {"inlay.Forest", "xx",
     "columns:int! doubles:int! features:int! steps:int! targets:int! "
     "trees:int!",
     LowerForest},
};

#undef INLAY_NAMED_NODES

}  // namespace

absl::Span<const OpDef> TreeOps() { return kTreeOps; }

}  // namespace inlay
