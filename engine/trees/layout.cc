#include "engine/trees/layout.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/tensor/status.h"
#include "engine/trees/key_tests.h"

namespace inlay {
namespace {

// Six full levels. A seventh would cost each row more as vectors than alone.
constexpr size_t kMaxCrownSplits = 63;

struct Header {
  enum Part : uint8_t {
    kTrees,
    kSplits,
    kCrowns,
    kExits,
    kWords,
    kScales,
    kMarks,
    kValues,
    kParts
  };

  int64_t offsets[kParts];
  int64_t counts[kParts];
  Forest::Aggregate aggregate;
  Forest::Rounding rounding;
};

absl::Status CheckCount(int64_t count, int64_t most, const char* what) {
  if (count <= most) return absl::OkStatus();
  return Invalid("the forest has ", count, " ", what, ", but the limit is ",
                 most);
}

absl::Status CheckSizes(const Forest& forest) {
  INLAY_RETURN_IF_ERROR(
      CheckCount(std::ssize(forest.roots), Forest::kMaxTrees, "trees"));
  INLAY_RETURN_IF_ERROR(
      CheckCount(std::ssize(forest.splits), Forest::kMaxSplits, "splits"));
  INLAY_RETURN_IF_ERROR(
      CheckCount(forest.features, Forest::kMaxFeatures, "features"));
  INLAY_RETURN_IF_ERROR(
      CheckCount(forest.targets, Forest::kMaxTargets, "targets"));
  if (forest.targets < 1) return Invalid("the forest has no target");
  if (!forest.base.empty() && std::ssize(forest.base) != forest.targets)
    return Invalid("expected ", forest.targets, " base scores, got ",
                   forest.base.size());
  for (const Forest::Split& split : forest.splits) {
    if (split.feature < 0 || split.feature >= forest.features)
      return Invalid("a split's feature ", split.feature, " is out of range");
  }
  for (const auto& [leaf, target, value] : forest.weights) {
    if (leaf < 0 || leaf >= forest.leaves)
      return Invalid("a weight's leaf ", leaf, " is out of range");
    if (target < 0 || target >= forest.targets)
      return Invalid("a leaf's target ", target, " is out of range for ",
                     forest.targets);
  }
  return absl::OkStatus();
}

template <typename Sum>
class Arranger {
 public:
  Arranger(const Forest& forest, KeyTests tests)
      : forest_(forest),
        tests_(std::move(tests)),
        places_(forest.splits.size(), kUnseen),
        heights_(forest.splits.size()),
        values_(forest.base.begin(), forest.base.end()) {
    values_.resize(forest.targets, Nothing());
    splits_.reserve(forest.splits.size());
    GroupWeights();
  }

  absl::StatusOr<LaidOutForest> Run() && {
    for (const Forest::Child root : forest_.roots) {
      const absl::Status added = AddTree(root);
      if (!added.ok())
        return Annotate(added, absl::StrCat("tree ", trees_.size()));
    }
    INLAY_ASSIGN_OR_RETURN(Tensor bytes, Pack());
    int64_t features = 0;
    for (const Scale& scale : tests_.scales)
      features = std::max<int64_t>(features, scale.feature + 1);
    return LaidOutForest{std::move(bytes),
                         {features, std::max(tests_.columns, 1),
                          std::ssize(trees_), forest_.targets, steps_}};
  }

 private:
  static constexpr int32_t kUnseen = -1;

  Sum Nothing() const {
    return forest_.aggregate == Forest::Aggregate::kSum
               ? 0
               : std::numeric_limits<Sum>::quiet_NaN();
  }

  void GroupWeights() {
    weight_ends_.resize(forest_.leaves + 1);
    for (const Forest::Weight& weight : forest_.weights)
      ++weight_ends_[weight.leaf + 1];
    std::partial_sum(weight_ends_.begin(), weight_ends_.end(),
                     weight_ends_.begin());
    std::vector<size_t> next = weight_ends_;
    weights_.resize(forest_.weights.size());
    for (const Forest::Weight& weight : forest_.weights)
      weights_[next[weight.leaf]++] = &weight;
  }

  absl::Span<const Forest::Weight* const> WeightsOf(int64_t leaf) const {
    return {weights_.data() + weight_ends_[leaf],
            weight_ends_[leaf + 1] - weight_ends_[leaf]};
  }

  absl::Status AddTree(Forest::Child root) {
    KeyTree tree{};
    INLAY_RETURN_IF_ERROR(AddSplits(root, tree));
    INLAY_RETURN_IF_ERROR(AddLeaves(tree));
    AddCrown(tree);
    steps_ += (root >= 0 ? heights_[root] : 0) + tree.targets;
    trees_.push_back(tree);
    return absl::OkStatus();
  }

  // Depth first, so that a first child follows its parent. Within a tree, two
  // splits may share a child.
  absl::Status AddSplits(Forest::Child root, KeyTree& tree) {
    const auto first = static_cast<int32_t>(splits_.size());
    std::vector<std::pair<Forest::Child, int>> path;  // With the next side.
    leaves_.clear();
    // Room for every split is reserved, so `place` does not move.
    const auto visit = [&](Forest::Child node, int32_t& place) {
      if (node >= std::ssize(forest_.splits) || ~node >= forest_.leaves)
        return Invalid("a child is out of range");
      if (node < 0) {
        leaves_.emplace_back(~node, &place);
        return absl::OkStatus();
      }
      if (places_[node] == kUnseen) {
        places_[node] = static_cast<int32_t>(splits_.size());
        splits_.push_back({tests_.tests[node]});
        path.emplace_back(node, 0);
      } else if (places_[node] < first) {
        return Invalid("it shares a split with another tree");
      } else if (heights_[node] == 0) {
        return Invalid("it has a cycle");
      }
      place = places_[node];
      return absl::OkStatus();
    };
    INLAY_RETURN_IF_ERROR(visit(root, tree.root));
    while (!path.empty()) {
      const Forest::Child node = path.back().first;
      const int side = path.back().second++;
      const Forest::Split& split = forest_.splits[node];
      if (side < 2) {
        INLAY_RETURN_IF_ERROR(visit(side == 0 ? split.yes : split.no,
                                    splits_[places_[node]].children[side]));
        continue;
      }
      heights_[node] = 1 + std::max(split.yes >= 0 ? heights_[split.yes] : 0,
                                    split.no >= 0 ? heights_[split.no] : 0);
      path.pop_back();
    }
    return absl::OkStatus();
  }

  // Every leaf of a tree gets a value for each target that any of them has.
  absl::Status AddLeaves(KeyTree& tree) {
    const int64_t most =
        MostEntries(forest_.weights.size() + forest_.splits.size());
    int64_t first = forest_.targets;
    int64_t end = 0;
    for (const auto& [leaf, place] : leaves_) {
      weights_read_ += std::ssize(WeightsOf(leaf));
      INLAY_RETURN_IF_ERROR(
          CheckCount(weights_read_, most, "values in its leaves"));
      for (const Forest::Weight* weight : WeightsOf(leaf)) {
        first = std::min(first, weight->target);
        end = std::max(end, weight->target + 1);
      }
    }
    first = std::min(first, end);
    tree.first_target = static_cast<int32_t>(first);
    tree.targets = static_cast<int32_t>(end - first);
    INLAY_RETURN_IF_ERROR(
        CheckCount(std::ssize(values_) + std::ssize(leaves_) * tree.targets,
                   most, "values in its leaves"));
    for (const auto& [leaf, place] : leaves_) {
      const size_t start = values_.size();
      *place = ~static_cast<int32_t>(start);
      values_.resize(start + tree.targets, Nothing());
      for (const Forest::Weight* weight : WeightsOf(leaf)) {
        Sum& value = values_[start + weight->target - first];
        value =
            Combine(forest_.aggregate, value, static_cast<Sum>(weight->value));
      }
    }
    return absl::OkStatus();
  }

  // The crown is the splits that are met first, breadth first.
  void AddCrown(KeyTree& tree) {
    std::vector<int32_t> met = {tree.root};
    std::vector<size_t> first_child;  // By place in `met`; 0 for an exit.
    for (size_t i = 0; i < met.size(); ++i) {
      const bool joins = met[i] >= 0 && met.size() / 2 < kMaxCrownSplits;
      first_child.push_back(joins ? met.size() : 0);
      if (!joins) continue;
      const KeySplit& split = splits_[met[i]];
      met.insert(met.end(), {split.children[0], split.children[1]});
    }
    tree.first_crown_split = static_cast<int32_t>(crowns_.size());
    tree.crown_splits = static_cast<int32_t>(met.size() / 2);
    tree.first_exit = static_cast<int32_t>(exits_.size());
    tree.is_all_crown = 1;
    const auto next_exit = [&] {
      return static_cast<int32_t>(exits_.size()) - tree.first_exit;
    };
    const auto add = [&](const auto& self, size_t i) -> void {
      if (first_child[i] == 0) {
        if (met[i] >= 0) tree.is_all_crown = 0;
        return exits_.push_back(met[i]);
      }
      const size_t index = crowns_.size();
      crowns_.push_back({.test = splits_[met[i]].test, .from = next_exit()});
      self(self, first_child[i]);
      crowns_[index].to = next_exit();
      self(self, first_child[i] + 1);
    };
    add(add, 0);
  }

  absl::StatusOr<Tensor> Pack() const {
    Header header{};
    header.aggregate = forest_.aggregate;
    header.rounding = forest_.rounding;
    // In the order of Header::Part.
    const auto for_each_part = [&](auto visit) {
      int part = 0;
      std::apply([&](const auto&... lists) { (visit(part++, lists), ...); },
                 std::tie(trees_, splits_, crowns_, exits_, tests_.set_words,
                          tests_.scales, tests_.marks, values_));
    };
    int64_t size = sizeof(Header);
    for_each_part([&]<typename T>(int part, const std::vector<T>& list) {
      size +=
          -size & (sizeof(KeySplit) - 1);  // None then crosses a cache line.
      header.offsets[part] = size;
      header.counts[part] = std::ssize(list);
      size += list.size() * sizeof(T);
    });
    INLAY_ASSIGN_OR_RETURN(Tensor bytes,
                           Tensor::Allocate(DataType::kUint8, {size}));
    std::memset(bytes.mutable_data(), 0, size);
    std::memcpy(bytes.mutable_data(), &header, sizeof(header));
    for_each_part([&]<typename T>(int part, const std::vector<T>& list) {
      std::ranges::copy(list, reinterpret_cast<T*>(bytes.mutable_data() +
                                                   header.offsets[part]));
    });
    return bytes;
  }

  const Forest& forest_;
  const KeyTests tests_;
  std::vector<const Forest::Weight*> weights_;  // In order of their leaves.
  std::vector<size_t> weight_ends_;
  int64_t weights_read_ = 0;
  // By the forest's split: its place in `splits_`, and the most splits on a way
  // down from it, which is 0 until all of those have been added.
  std::vector<int32_t> places_;
  std::vector<int32_t> heights_;
  // Of the tree being added: each leaf, and where it is referred to.
  std::vector<std::pair<int64_t, int32_t*>> leaves_;

  std::vector<KeyTree> trees_;
  std::vector<KeySplit> splits_;
  std::vector<CrownSplit> crowns_;
  std::vector<int32_t> exits_;
  std::vector<Sum> values_;
  int64_t steps_ = 0;
};

}  // namespace

absl::StatusOr<LaidOutForest> LayOut(const Forest& forest) {
  INLAY_RETURN_IF_ERROR(CheckSizes(forest));
  INLAY_ASSIGN_OR_RETURN(KeyTests tests, MakeKeyTests(forest));
  if (forest.sum_type == DataType::kFloat64)
    return Arranger<double>(forest, std::move(tests)).Run();
  return Arranger<float>(forest, std::move(tests)).Run();
}

ForestLayout ForestLayout::Of(const std::byte* bytes) {
  const auto& header = *reinterpret_cast<const Header*>(bytes);
  const auto find = [&]<typename T>(Header::Part part,
                                    absl::Span<const T>& list) {
    list = absl::Span<const T>(
        reinterpret_cast<const T*>(bytes + header.offsets[part]),
        header.counts[part]);
  };
  ForestLayout layout{.scales = {.rounding = header.rounding},
                      .aggregate = header.aggregate,
                      .values = bytes + header.offsets[Header::kValues]};
  find(Header::kTrees, layout.walk.trees);
  find(Header::kSplits, layout.walk.splits);
  find(Header::kCrowns, layout.walk.crowns);
  find(Header::kExits, layout.walk.exits);
  find(Header::kWords, layout.walk.set_words);
  find(Header::kScales, layout.scales.scales);
  find(Header::kMarks, layout.scales.marks);
  return layout;
}

}  // namespace inlay
