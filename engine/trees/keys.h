// Turns a row's values into the keys that kernels/forest.h compares.
#ifndef ENGINE_TREES_KEYS_H_
#define ENGINE_TREES_KEYS_H_

#include <bit>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/trees/forest.h"

namespace inlay {

// One way to read one feature. It fills a column for the splits that send a
// missing value to their first child, and one for the others.
struct Scale {
  enum Kind : int32_t {
    // Where every threshold is a float, the key is KeyOfFloat of the nearest
    // float on one side. That keeps `<` and `<=` exact, in this order.
    kFloatBelow,
    kFloatAbove,
    // Otherwise it is the number of thresholds that are below the value.
    kRank,
    // A category's key is its place among all those that the feature's splits
    // name. The next key is for any other, and the last for a missing value.
    kCategory,
  };
  static constexpr int32_t kNoColumn = -1;

  int32_t feature;
  Kind kind;
  int32_t zero_is_missing;
  int32_t first_mark;  // Its thresholds or its categories, in order.
  int32_t marks;
  int32_t columns[2];
};

// In the order of the floats, and with no gaps. Both zeros have one key.
inline int32_t KeyOfFloat(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t sign = bits >> 31;
  return ((bits & INT32_MAX) ^ sign) - sign;
}

struct Scales {
  absl::Span<const Scale> scales;
  absl::Span<const double> marks;
  Forest::Rounding rounding;
};

// For `count` rows of `width` values, of which there are at most kBlockRows.
// `keys` is [columns, stride], and its rows past `count` get a valid key.
template <typename T>
void MakeKeys(const Scales& scales, const T* rows, int count, int64_t width,
              int32_t* keys, int stride);

}  // namespace inlay

#endif  // ENGINE_TREES_KEYS_H_
