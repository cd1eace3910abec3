// XGBoost's save_model(), in JSON or in UBJSON, which have one structure.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/formats/trees/booster.h"
#include "engine/json/json.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr Objective kXgboostObjectives[] = {
    {"binary:hinge", Booster::Link::kStep, Booster::Classes::kSecondOfTwo},
    {"binary:logistic", Booster::Link::kSigmoid,
     Booster::Classes::kSecondOfTwo},
    {"binary:logitraw"},
    {"count:poisson", Booster::Link::kExp},
    {"multi:softmax", Booster::Link::kSoftmax, Booster::Classes::kEach},
    {"multi:softprob", Booster::Link::kSoftmax, Booster::Classes::kEach},
    {"rank:map"},
    {"rank:ndcg"},
    {"rank:pairwise"},
    {"reg:absoluteerror"},
    {"reg:gamma", Booster::Link::kExp},
    {"reg:linear"},
    {"reg:logistic", Booster::Link::kSigmoid},
    {"reg:pseudohubererror"},
    {"reg:quantileerror"},
    {"reg:squarederror"},
    {"reg:squaredlogerror"},
    {"reg:tweedie", Booster::Link::kExp},
    {"survival:aft", Booster::Link::kExp},
    {"survival:cox", Booster::Link::kExp},
};

// XGBoost writes NaN and Infinity, which JSON lacks. Null stands for the first
// here, and a number that no float can hold for the second.
std::string AsStandardJson(absl::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (bool quoted = false; !text.empty();) {
    if (!quoted && text[0] == 'N' && absl::ConsumePrefix(&text, "NaN")) {
      result += "null";
    } else if (!quoted && text[0] == 'I' &&
               absl::ConsumePrefix(&text, "Infinity")) {
      result += "1e39";
    } else {
      if (text[0] == '"') quoted = !quoted;
      const absl::string_view piece =
          text.substr(0, quoted && text[0] == '\\' ? 2 : 1);
      result.append(piece.data(), piece.size());
      text.remove_prefix(piece.size());
    }
  }
  return result;
}

// Its settings are all strings.
int64_t Setting(const JsonValue& text, int64_t most,
                const char* otherwise = nullptr) {
  int64_t number = 0;
  if (absl::SimpleAtoi(
          otherwise != nullptr ? text.String(otherwise) : text.String(),
          &number) &&
      number >= 0 && number <= most)
    return number;
  text.Expected(absl::StrCat("a whole number up to ", most, ", in quotes"));
  return 0;
}

float FloatOf(const JsonValue& number) {
  return static_cast<float>(number.Number(NAN));
}

// Older versions write true and false.
bool FlagOf(const JsonValue& flag) {
  return flag.is_number() ? flag.Number() != 0 : flag.Bool();
}

// It is a prediction, such as "5E-1", or a list with one for each target.
std::vector<double> BaseMargins(const JsonValue& score,
                                const Booster& booster) {
  std::vector<double> margins;
  for (const absl::string_view text : absl::StrSplit(
           score.String(), absl::ByAnyChar("[],"), absl::SkipWhitespace())) {
    float value = 0;
    if (!absl::SimpleAtof(text, &value)) score.Expected("numbers");
    if (booster.link == Booster::Link::kSigmoid)
      value = -std::log(1 / value - 1);
    if (booster.link == Booster::Link::kExp) value = std::log(value);
    margins.push_back(value);
  }
  if (margins.empty()) score.Expected("numbers");
  if (margins.size() == 1) margins.resize(booster.forest.targets, margins[0]);
  return margins;
}

// Appends one tree. Its errors are left in the document.
class XgboostTree {
 public:
  XgboostTree(const JsonValue& tree, Forest& forest)
      : tree_(tree), forest_(forest) {}

  void Add(int64_t target, float scale) {
    const std::vector<JsonValue> right = PerNode("right_children");
    const std::vector<JsonValue> features = PerNode("split_indices");
    const std::vector<JsonValue> conditions = PerNode("split_conditions");
    const std::vector<JsonValue> default_left = PerNode("default_left");
    const std::vector<JsonValue> kinds = tree_["split_type"].exists()
                                             ? PerNode("split_type")
                                             : std::vector<JsonValue>();
    if (left_.empty()) tree_["left_children"].Expected("at least one node");
    ReadSets();
    const int64_t width =
        Setting(tree_["tree_param"]["size_leaf_vector"], forest_.targets, "1");
    // Version 3.2 moved a leaf's vector to a list of its own.
    const bool has_leaf_list = tree_["leaf_weights"].exists();
    const std::vector<JsonValue> vectors =
        width > 1
            ? tree_[has_leaf_list ? "leaf_weights" : "base_weights"].Items()
            : std::vector<JsonValue>();

    // Pruned nodes stay in the lists, so only those that the root leads to
    // count.
    if (!tree_.status().ok()) return;
    forest_.roots.push_back(ChildFor(0));
    for (size_t next = 0; next < reached_.size() && tree_.status().ok();
         ++next) {
      const int64_t node = reached_[next];
      const Forest::Child self = children_[node];
      if (self < 0 && width <= 1) {
        forest_.weights.push_back(
            {~self, target, FloatOf(conditions[node]) * scale});
      } else if (self < 0) {
        const int64_t first =
            width * (has_leaf_list ? right[node].Int(0, INT32_MAX) : node);
        if (first + width > std::ssize(vectors))
          return tree_.Fail(Invalid("a leaf has no weights"));
        for (int64_t i = 0; i < width; ++i)
          forest_.weights.push_back(
              {~self, i, FloatOf(vectors[first + i]) * scale});
      } else {
        Forest::Split split{.feature = features[node].Int(0, INT32_MAX),
                            .yes = ChildFor(NodeOf(left_[node])),
                            .no = ChildFor(NodeOf(right[node])),
                            .threshold = FloatOf(conditions[node]),
                            .test = Forest::Test::kLess,
                            .missing_is_yes = FlagOf(default_left[node])};
        if (!kinds.empty() && FlagOf(kinds[node])) MakeCategorical(node, split);
        forest_.splits[self] = split;
      }
    }
  }

 private:
  static constexpr Forest::Child kUnreached = INT64_MAX;

  std::vector<JsonValue> PerNode(const char* name) const {
    std::vector<JsonValue> items = tree_[name].Items();
    if (items.size() != left_.size())
      tree_[name].Expected(absl::StrCat("a list of ", left_.size()));
    return items;
  }

  int64_t NodeOf(const JsonValue& index) const {
    return index.Int(0, std::ssize(left_) - 1);
  }

  Forest::Child ChildFor(int64_t node) {
    if (children_[node] != kUnreached) return children_[node];
    reached_.push_back(node);
    if (left_[node].Number() == -1) return children_[node] = ~forest_.leaves++;
    forest_.splits.emplace_back();
    return children_[node] = std::ssize(forest_.splits) - 1;
  }

  void ReadSets() {
    const std::vector<JsonValue> nodes = tree_["categories_nodes"].Items();
    const std::vector<JsonValue> sizes = tree_["categories_sizes"].Items();
    const std::vector<JsonValue> members = tree_["categories"].Items();
    if (sizes.size() != nodes.size())
      tree_["categories_sizes"].Expected(
          absl::StrCat("a list of ", nodes.size()));
    auto member = members.begin();  // The sets lie one after another.
    for (size_t i = 0; i < nodes.size() && tree_.status().ok(); ++i) {
      sets_[NodeOf(nodes[i])] = static_cast<int32_t>(forest_.sets.size());
      std::vector<double>& set =
          forest_.sets.emplace_back(sizes[i].Int(0, members.end() - member));
      for (double& category : set) category = member++->Number();
    }
  }

  // The members go right.
  void MakeCategorical(int64_t node, Forest::Split& split) const {
    if (sets_[node] < 0)
      return tree_.Fail(Invalid("node ", node, " has no categories"));
    split.test = Forest::Test::kMember;
    split.set = sets_[node];
    std::swap(split.yes, split.no);
    split.missing_is_yes = !split.missing_is_yes;
  }

  const JsonValue& tree_;
  Forest& forest_;
  const std::vector<JsonValue> left_ = tree_["left_children"].Items();
  // By node.
  std::vector<Forest::Child> children_ =
      std::vector<Forest::Child>(left_.size(), kUnreached);
  std::vector<int32_t> sets_ = std::vector<int32_t>(left_.size(), -1);
  std::vector<int64_t> reached_;
};

// XGBoost's scikit-learn classes predict with the trees up to the best round of
// early stopping. A Booster uses them all, and so does FIL.
size_t TreesInUse(const JsonValue& learner, const JsonValue& model,
                  size_t trees, int64_t targets) {
  const JsonValue attributes = learner["attributes"];
  if (!attributes["scikit_learn"].exists() ||
      !attributes["best_iteration"].exists())
    return trees;
  const size_t rounds = Setting(attributes["best_iteration"], INT32_MAX) + 1;
  const std::vector<JsonValue> ends = model["iteration_indptr"].Items();
  if (!ends.empty())
    return ends[std::min(rounds, ends.size() - 1)].Int(
        0, static_cast<int64_t>(trees));
  const int64_t parallel = Setting(
      model["gbtree_model_param"]["num_parallel_tree"], UINT16_MAX, "1");
  return std::min<size_t>(trees, rounds * targets * parallel);
}

void ReadXgboostTrees(const JsonValue& learner, bool uses_all, Forest& forest) {
  const JsonValue booster = learner["gradient_booster"];
  const absl::string_view kind = booster["name"].String();
  if (kind != "gbtree" && kind != "dart")
    return booster["name"].Fail(
        Unsupported("the booster ", Quote(kind), " is not supported"));
  const JsonValue model =
      (booster["gbtree"].exists() ? booster["gbtree"] : booster)["model"];
  if (!model["trees"].exists())
    model["trees"].Expected("a list, as save_model() writes");
  const std::vector<JsonValue> trees = model["trees"].Items();
  const std::vector<JsonValue> targets = model["tree_info"].Items();
  const std::vector<JsonValue> scales =
      (model["weight_drop"].exists() ? model : booster)["weight_drop"].Items();
  if (targets.size() != trees.size() ||
      (!scales.empty() && scales.size() != trees.size()))
    model.Fail(Invalid("its lists of trees differ in length"));
  const size_t count =
      uses_all ? trees.size()
               : TreesInUse(learner, model, trees.size(), forest.targets);
  for (size_t i = 0; i < count && model.status().ok(); ++i)
    XgboostTree(trees[i], forest)
        .Add(targets[i].Int(0, forest.targets - 1),
             scales.empty() ? 1 : FloatOf(scales[i]));
}

absl::StatusOr<Booster> ParseXgboost(ModelSource& source) {
  INLAY_ASSIGN_OR_RETURN(const std::string bytes, ReadBoosterFile(source));
  // After the brace, UBJSON has the type of the first key's length.
  const bool is_binary = bytes.size() > 1 && bytes[0] == '{' &&
                         absl::StrContains("iUIlL", bytes[1]);
  INLAY_ASSIGN_OR_RETURN(const JsonDocument file,
                         is_binary
                             ? JsonDocument::ParseUbjson(bytes)
                             : JsonDocument::Parse(AsStandardJson(bytes)));
  const JsonValue learner = file["learner"];
  if (!learner.exists()) {
    return Invalid(
        "it is JSON, but not what XGBoost's save_model() writes. No "
        "dump_model() can be read; "
        "for LightGBM, use save_model(\"model.txt\")");
  }
  const JsonValue name = learner["objective"]["name"];
  const auto* objective =
      std::ranges::find(kXgboostObjectives, name.String(), &Objective::name);
  INLAY_RETURN_IF_ERROR(file.status());
  if (objective == std::end(kXgboostObjectives))
    return Unsupported("the objective ", Quote(name.String()),
                       " is not supported");
  const JsonValue settings = learner["learner_model_param"];
  Booster booster{
      .forest = {.features =
                     Setting(settings["num_feature"], Forest::kMaxFeatures),
                 .targets = std::max(
                     {Setting(settings["num_class"], Forest::kMaxTargets, "0"),
                      Setting(settings["num_target"], Forest::kMaxTargets, "1"),
                      int64_t{1}}),
                 .rounding = Forest::Rounding::kDown},
      .link = objective->link,
      .classes = objective->classes};
  // Each target is then a question of its own.
  if (booster.classes == Booster::Classes::kSecondOfTwo &&
      booster.forest.targets > 1)
    booster.classes = Booster::Classes::kNone;
  booster.forest.base = BaseMargins(settings["base_score"], booster);
  ReadXgboostTrees(learner, /*uses_all=*/source.options.fil.has_value(),
                   booster.forest);
  INLAY_RETURN_IF_ERROR(file.status());
  return booster;
}

}  // namespace

absl::StatusOr<Graph> ReadXgboost(ModelSource& source) {
  INLAY_ASSIGN_OR_RETURN(const Booster booster, ParseXgboost(source));
  return GraphOf(booster, source);
}

}  // namespace inlay
