// LightGBM's save_model(): lines of KEY=VALUE, first for the model, and then
// for each tree.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/formats/trees/booster.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr Objective kLightGbmObjectives[] = {
    {""},  // It was the user's own, so LightGBM too predicts the sums.
    {"binary", Booster::Link::kSigmoid, Booster::Classes::kSecondOfTwo},
    {"cross_entropy", Booster::Link::kSigmoid},
    {"cross_entropy_lambda", Booster::Link::kSoftplus},
    {"custom"},
    {"fair"},
    {"gamma", Booster::Link::kExp},
    {"huber"},
    {"lambdarank"},
    {"mape"},
    {"multiclass", Booster::Link::kSoftmax, Booster::Classes::kEach},
    {"multiclassova", Booster::Link::kSigmoid, Booster::Classes::kEach},
    {"poisson", Booster::Link::kExp},
    {"quantile"},
    {"rank_xendcg"},
    {"regression"},
    {"regression_l1"},
    {"tweedie", Booster::Link::kExp},
};

// The lines of the model, or of one tree. It keeps its first error.
class Section {
 public:
  void Add(absl::string_view line) {
    fields_.insert(absl::StrSplit(line, absl::MaxSplits('=', 1)));
  }
  bool Has(absl::string_view key) const { return fields_.contains(key); }
  absl::string_view Text(absl::string_view key) const {
    return Has(key) ? fields_.at(key) : "";
  }

  // If there are not just `count`, the result has fewer.
  template <typename T>
  std::vector<T> List(const char* key, int64_t count) {
    std::vector<T> numbers;
    for (const absl::string_view word :
         absl::StrSplit(Text(key), ' ', absl::SkipEmpty())) {
      bool is_number = false;
      if constexpr (std::is_integral_v<T>) {
        is_number = absl::SimpleAtoi(word, &numbers.emplace_back());
      } else {
        is_number = absl::SimpleAtod(word, &numbers.emplace_back());
      }
      if (!is_number)
        status.Update(
            Invalid(key, ": ", Quote(word), " is not a number of its kind"));
    }
    if (std::ssize(numbers) != count)
      status.Update(
          Invalid(key, ": expected ", count, " numbers, got ", numbers.size()));
    if (!status.ok()) numbers.clear();
    return numbers;
  }

  int64_t Int(const char* key) {
    const std::vector<int32_t> one = List<int32_t>(key, 1);
    return one.empty() ? 0 : one[0];
  }

  absl::Status status;

 private:
  std::map<absl::string_view, absl::string_view> fields_;
};

// LightGBM makes a value that is near zero 0 before it compares it. This
// threshold gives the same answers for the value as it is.
double AroundZero(double threshold) {
  if (threshold >= 0) return std::max(threshold, Forest::kNearZero);
  return std::min(threshold, std::nextafter(-Forest::kNearZero, -1.0));
}

// Each is some words of bits.
absl::Status ReadBitSets(Section& tree, int64_t count, Forest& forest,
                         MemoryBudget::Charge& charge) {
  if (count == 0) return absl::OkStatus();
  const auto ends = tree.List<uint32_t>("cat_boundaries", count + 1);
  if (ends.empty() || !std::ranges::is_sorted(ends))
    return Invalid("cat_boundaries is not ", count + 1, " numbers in order");
  const auto words = tree.List<uint32_t>("cat_threshold", ends.back());
  INLAY_RETURN_IF_ERROR(tree.status);
  constexpr int64_t kBytesPerMember = 32;  // Until the forest is laid out.
  int64_t members = 0;
  for (const uint32_t word : words) members += std::popcount(word);
  INLAY_RETURN_IF_ERROR(charge.Add(members * kBytesPerMember));
  for (int64_t i = 0; i < count; ++i) {
    std::vector<double>& set = forest.sets.emplace_back();
    for (size_t bit = 0; bit < size_t{32} * (ends[i + 1] - ends[i]); ++bit) {
      if ((words[ends[i] + bit / 32] >> bit % 32 & 1) != 0)
        set.push_back(static_cast<double>(bit));
    }
  }
  return absl::OkStatus();
}

absl::Status AddLightGbmTree(Section& tree, Forest& forest,
                             MemoryBudget::Charge& charge) {
  // The bits of decision_type.
  enum : uint8_t {
    kCategorical = 1,
    kMissingGoesLeft = 2,
    kZeroIsMissing = 4,
    kNanIsMissing = 8
  };
  if (tree.Text("is_linear") == "1")
    return Unsupported("linear_tree is not supported");
  const int64_t leaves = tree.Int("num_leaves");
  const int64_t sets = tree.Int("num_cat");
  const auto values = tree.List<double>("leaf_value", leaves);
  const auto features = tree.List<int32_t>("split_feature", leaves - 1);
  const auto thresholds = tree.List<double>("threshold", leaves - 1);
  const auto kinds = tree.List<int32_t>("decision_type", leaves - 1);
  const auto left = tree.List<int32_t>("left_child", leaves - 1);
  const auto right = tree.List<int32_t>("right_child", leaves - 1);
  INLAY_RETURN_IF_ERROR(tree.status);
  // With short numbers, a split takes this much more than its text was charged.
  constexpr int64_t kBytesPerSplit = 96;
  INLAY_RETURN_IF_ERROR(charge.Add(std::ssize(right) * kBytesPerSplit));
  auto next_set = static_cast<int32_t>(forest.sets.size());
  const int32_t first_set = next_set;
  INLAY_RETURN_IF_ERROR(ReadBitSets(tree, sets, forest, charge));

  const int64_t first_split = std::ssize(forest.splits);
  const int64_t first_leaf = forest.leaves;
  const auto child = [&](int64_t index) {
    return index >= 0 ? first_split + index : index - first_leaf;
  };
  for (int64_t i = 0; i < leaves - 1; ++i) {
    if (std::max(left[i], right[i]) >= leaves - 1 ||
        ~std::min(left[i], right[i]) >= leaves)
      return Invalid("a child is out of range");
    Forest::Split split{
        .feature = features[i], .yes = child(left[i]), .no = child(right[i])};
    if ((kinds[i] & kCategorical) != 0) {
      if (thresholds[i] != next_set - first_set ||
          next_set == std::ssize(forest.sets))
        return Invalid("a split's set of categories is out of order");
      split.test = Forest::Test::kMember;
      split.set = next_set++;
    } else {
      split.test = Forest::Test::kLessOrEqual;
      split.threshold = AroundZero(thresholds[i]);
      split.zero_is_missing = (kinds[i] & kZeroIsMissing) != 0;
      // Where nothing is missing, NaN is taken for 0.
      split.missing_is_yes = (kinds[i] & (kZeroIsMissing | kNanIsMissing)) != 0
                                 ? (kinds[i] & kMissingGoesLeft) != 0
                                 : thresholds[i] >= 0;
    }
    forest.splits.push_back(split);
  }
  const int64_t target = std::ssize(forest.roots) % forest.targets;
  for (const double value : values)
    forest.weights.push_back({forest.leaves++, target, value});
  forest.roots.push_back(child(leaves > 1 ? 0 : ~0));
  return absl::OkStatus();
}

// The objective is a name, and then settings such as "sigmoid:1".
absl::StatusOr<Booster> ReadLightGbmHeader(Section& header) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(header.Text("objective"), ' ');
  const auto* objective =
      std::ranges::find(kLightGbmObjectives, words[0], &Objective::name);
  if (objective == std::end(kLightGbmObjectives))
    return Unsupported("the objective ", Quote(words[0]), " is not supported");
  Booster booster{.forest = {.features = header.Int("max_feature_idx") + 1,
                             .targets = header.Int("num_tree_per_iteration"),
                             .sum_type = DataType::kFloat64,
                             .rounding = Forest::Rounding::kTowardsZero},
                  .link = objective->link,
                  .classes = objective->classes};
  INLAY_RETURN_IF_ERROR(header.status);
  if (booster.forest.targets < 1 || booster.forest.features < 1)
    return Invalid("num_tree_per_iteration or max_feature_idx is out of range");
  for (absl::string_view word : words) {
    if (word == "sqrt" && booster.link == Booster::Link::kIdentity)
      booster.link = Booster::Link::kSignedSquare;
    if (!absl::ConsumePrefix(&word, "sigmoid:")) continue;
    double slope = 0;
    if (!absl::SimpleAtod(word, &slope) || !(slope > 0))
      return Invalid("the sigmoid ", Quote(word), " is not a positive number");
    booster.divisor = 1 / slope;
  }
  return booster;
}

absl::StatusOr<Booster> ParseLightGbm(absl::string_view text,
                                      MemoryBudget::Charge& charge) {
  Section header;
  Section tree;
  std::optional<Booster> booster;
  for (absl::string_view line :
       absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    line = absl::StripAsciiWhitespace(line);
    const bool ends = line == "end of trees";
    if (!ends && !absl::StartsWith(line, "Tree=")) {
      (booster ? tree : header).Add(line);
      continue;
    }
    if (!booster) {
      INLAY_ASSIGN_OR_RETURN(booster, ReadLightGbmHeader(header));
    } else if (const absl::Status added =
                   AddLightGbmTree(tree, booster->forest, charge);
               !added.ok()) {
      return Annotate(added,
                      absl::StrCat("tree ", booster->forest.roots.size()));
    }
    tree = {};
    if (!ends) continue;
    const int64_t trees = std::ssize(booster->forest.roots);
    const int64_t rounds = trees / booster->forest.targets;
    if (trees % booster->forest.targets != 0)
      return Invalid("its last round lacks some trees");
    if (header.Has("average_output") && rounds > 0)
      booster->divisor *= static_cast<double>(rounds);
    return *std::move(booster);
  }
  return Invalid("it is truncated: it has no line \"end of trees\"");
}

}  // namespace

absl::StatusOr<Graph> ReadLightGbm(ModelSource& source) {
  INLAY_ASSIGN_OR_RETURN(const std::string text, ReadBoosterFile(source));
  INLAY_ASSIGN_OR_RETURN(const Booster booster,
                         ParseLightGbm(text, source.charge));
  return GraphOf(booster, source);
}

}  // namespace inlay
