#include "engine/trees/key_tests.h"

#include <cmath>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using Test = Forest::Test;

// The splits that share a scale, in order of their features.
using Groups = std::map<std::tuple<int64_t, Test, bool>, std::vector<int32_t>>;

// The greatest double that passes, or NaN if none does.
double LastPassing(const Forest::Split& split) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  if (split.test == Test::kLessOrEqual) return split.threshold;
  return split.threshold > kLowest ? std::nextafter(split.threshold, kLowest)
                                   : std::nan("");
}

class KeyTestMaker {
 public:
  explicit KeyTestMaker(const Forest& forest) : forest_(forest) {
    result_.tests.resize(forest.splits.size());
    size_t members = 0;
    for (const std::vector<double>& set : forest.sets) members += set.size();
    most_words_ = MostEntries(members + forest.splits.size());
  }

  absl::StatusOr<KeyTests> Run() && {
    Groups groups;
    for (int32_t i = 0; i < std::ssize(forest_.splits); ++i) {
      const Forest::Split& split = forest_.splits[i];
      groups[{split.feature, split.test, split.zero_is_missing}].push_back(i);
    }
    for (const auto& [key, splits] : groups) {
      const auto [feature, test, zero_is_missing] = key;
      Scale& scale = result_.scales.emplace_back(
          Scale{.feature = static_cast<int32_t>(feature),
                .zero_is_missing = zero_is_missing ? 1 : 0,
                .columns = {Scale::kNoColumn, Scale::kNoColumn}});
      if (test == Test::kMember) {
        INLAY_RETURN_IF_ERROR(AddSets(splits, scale));
      } else {
        AddThresholds(splits, test, scale);
      }
    }
    return std::move(result_);
  }

 private:
  int32_t ColumnOf(Scale& scale, int side) {
    if (scale.columns[side] == Scale::kNoColumn)
      scale.columns[side] = result_.columns++;
    return scale.columns[side];
  }

  void SetMarks(std::vector<double> marks, Scale& scale) {
    std::erase_if(marks, [](double mark) { return std::isnan(mark); });
    std::ranges::sort(marks);
    scale.first_mark = static_cast<int32_t>(result_.marks.size());
    std::ranges::unique_copy(marks, std::back_inserter(result_.marks));
    scale.marks = static_cast<int32_t>(result_.marks.size()) - scale.first_mark;
  }

  // Among those of the latest scale.
  int32_t PlaceOf(double mark, const Scale& scale) const {
    const auto first = result_.marks.begin() + scale.first_mark;
    return static_cast<int32_t>(
        std::lower_bound(first, result_.marks.end(), mark) - first);
  }

  void AddThresholds(const std::vector<int32_t>& splits, Test test,
                     Scale& scale) {
    const auto is_float = [&](int32_t i) {
      const double threshold = forest_.splits[i].threshold;
      return static_cast<float>(threshold) == threshold;
    };
    scale.kind = test == Test::kLess ? Scale::kFloatBelow : Scale::kFloatAbove;
    if (!std::ranges::all_of(splits, is_float)) {
      scale.kind = Scale::kRank;
      std::vector<double> marks;
      marks.reserve(splits.size());
      for (const int32_t i : splits)
        marks.push_back(LastPassing(forest_.splits[i]));
      SetMarks(std::move(marks), scale);
    }
    for (const int32_t i : splits) {
      const Forest::Split& split = forest_.splits[i];
      KeyTest& made = result_.tests[i];
      made.column = ColumnOf(scale, split.missing_is_yes ? 0 : 1);
      if (scale.kind == Scale::kRank) {
        const double last = LastPassing(split);
        made.operand = std::isnan(last) ? -1 : PlaceOf(last, scale);
      } else {
        made.operand = KeyOfFloat(static_cast<float>(split.threshold)) -
                       (test == Test::kLess ? 1 : 0);
      }
    }
  }

  absl::Status AddSets(const std::vector<int32_t>& splits, Scale& scale) {
    scale.kind = Scale::kCategory;
    std::vector<double> marks;
    for (const int32_t i : splits) {
      const std::vector<double>& set = forest_.sets[forest_.splits[i].set];
      marks.insert(marks.end(), set.begin(), set.end());
    }
    SetMarks(std::move(marks), scale);
    const int32_t missing = scale.marks + 1;
    absl::flat_hash_map<std::vector<int32_t>, int32_t> known;  // By the keys.
    for (const int32_t i : splits) {
      const Forest::Split& split = forest_.splits[i];
      std::vector<int32_t> keys;
      for (const double member : forest_.sets[split.set]) {
        if (!std::isnan(member)) keys.push_back(PlaceOf(member, scale));
      }
      if (split.missing_is_yes) keys.push_back(missing);
      std::vector<int32_t>& words = result_.set_words;
      const auto [entry, added] =
          known.try_emplace(std::move(keys), words.size());
      result_.tests[i] = {~ColumnOf(scale, 0), entry->second};
      if (!added) continue;
      if (std::ssize(words) > most_words_)
        return Invalid("the forest's sets of categories are over the limit of ",
                       most_words_ * 32, " bits");
      words.resize(words.size() + missing / 32 + 1, -1);
      for (const int32_t key : entry->first)
        words[entry->second + key / 32] &= ~(1 << key % 32);
    }
    return absl::OkStatus();
  }

  const Forest& forest_;
  int64_t most_words_;
  KeyTests result_;
};

}  // namespace

absl::StatusOr<KeyTests> MakeKeyTests(const Forest& forest) {
  return KeyTestMaker(forest).Run();
}

}  // namespace inlay
