// An ensemble of decision trees, as every format's reader describes it.
#ifndef ENGINE_TREES_FOREST_H_
#define ENGINE_TREES_FOREST_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "inlay/data_type.h"

namespace inlay {

// Nothing in it need be valid: LayOut checks it.
struct Forest {
  // Far above any trained model that fits in memory.
  static constexpr int64_t kMaxSplits = 1 << 26;
  static constexpr int64_t kMaxTrees = 1 << 20;
  static constexpr int64_t kMaxFeatures = 1 << 24;
  static constexpr int64_t kMaxTargets = 1 << 16;
  // LightGBM takes what is no further from zero to be zero.
  static constexpr double kNearZero = 1e-35F;

  // The index of a split, or ~ that of a leaf.
  using Child = int64_t;

  enum class Test : uint8_t { kLess, kLessOrEqual, kMember };
  struct Split {
    int64_t feature;
    Child yes;
    Child no;
    double threshold = 0;  // Compared exactly. No value passes a NaN.
    int32_t set = 0;       // For kMember: one of `sets`.
    Test test;
    bool missing_is_yes = false;   // A NaN is missing,
    bool zero_is_missing = false;  // and with this, so is what is near zero.
  };

  // What a leaf gives to one column of the result. It may have any number.
  struct Weight {
    int64_t leaf;
    int64_t target;
    double value;
  };

  // How a value is rounded before it is looked for in a set.
  enum class Rounding : uint8_t { kNone, kDown, kTowardsZero };
  // The last two give NaN for a target that no tree gave a value.
  enum class Aggregate : uint8_t { kSum, kMin, kMax };

  std::vector<Child> roots;  // Their values are combined in this order.
  std::vector<Split> splits;
  std::vector<std::vector<double>> sets;
  int64_t leaves = 0;
  std::vector<Weight> weights;

  int64_t features = kMaxFeatures;  // No split reads a later one.
  int64_t targets = 1;
  std::vector<double> base;  // Where each target's sum starts; or empty.
  DataType sum_type = DataType::kFloat32;  // Or kFloat64.
  Aggregate aggregate = Aggregate::kSum;
  Rounding rounding = Rounding::kNone;
};

template <typename T>
T Combine(Forest::Aggregate aggregate, T a, T b) {
  if (aggregate == Forest::Aggregate::kSum) return a + b;
  return aggregate == Forest::Aggregate::kMin ? std::fmin(a, b)
                                              : std::fmax(a, b);
}

}  // namespace inlay

#endif  // ENGINE_TREES_FOREST_H_
