#include "engine/trees/keys.h"

#include <algorithm>
#include <cmath>

#include "engine/kernels/forest.h"

namespace inlay {
namespace {

// For each value, how many of the marks are below it. The searches take their
// steps together, so that their loads overlap.
void Rank(absl::Span<const double> marks, const double* values, int count,
          int32_t* ranks) {
  std::fill_n(ranks, count, 0);
  for (auto left = static_cast<int32_t>(marks.size()); left > 0; left /= 2) {
    const int32_t step = left - left / 2;
    const double* last = marks.data() + step - 1;
    for (int i = 0; i < count; ++i)
      ranks[i] += step & -static_cast<int32_t>(last[ranks[i]] < values[i]);
  }
}

void FindCategories(absl::Span<const double> marks, Forest::Rounding rounding,
                    double* values, int count, int32_t* keys) {
  for (double& value : absl::MakeSpan(values, count)) {
    if (rounding == Forest::Rounding::kDown) value = std::floor(value);
    if (rounding == Forest::Rounding::kTowardsZero) value = std::trunc(value);
  }
  Rank(marks, values, count, keys);
  const auto other = static_cast<int32_t>(marks.size());
  for (int i = 0; i < count; ++i) {
    if (keys[i] < other && marks[keys[i]] != values[i]) keys[i] = other;
  }
}

template <typename T>
void FindKeys(const Scales& scales, const Scale& scale, const T* values,
              int count, int32_t* keys) {
  if (scale.kind == Scale::kFloatBelow || scale.kind == Scale::kFloatAbove) {
    const bool above = scale.kind == Scale::kFloatAbove;
    for (int i = 0; i < count; ++i) {
      const auto nearest = static_cast<float>(values[i]);
      keys[i] = KeyOfFloat(nearest) + (above && nearest < values[i]) -
                (!above && nearest > values[i]);
    }
    return;
  }
  double wide[kBlockRows];
  std::copy_n(values, count, wide);
  const auto marks = scales.marks.subspan(scale.first_mark, scale.marks);
  if (scale.kind == Scale::kRank) return Rank(marks, wide, count, keys);
  FindCategories(marks, scales.rounding, wide, count, keys);
}

}  // namespace

template <typename T>
void MakeKeys(const Scales& scales, const T* rows, int count, int64_t width,
              int32_t* keys, int stride) {
  for (const Scale& scale : scales.scales) {
    T values[kBlockRows];
    for (int i = 0; i < count; ++i) values[i] = rows[i * width + scale.feature];
    int32_t found[kBlockRows];
    FindKeys(scales, scale, values, count, found);
    // What is not above this in magnitude is missing.
    const T least = scale.zero_is_missing != 0 ? Forest::kNearZero : -1;
    for (const int side : {0, 1}) {
      if (scale.columns[side] == Scale::kNoColumn) continue;
      const int32_t extreme = side == 0 ? INT32_MIN : INT32_MAX;
      const int32_t missing =
          scale.kind == Scale::kCategory ? scale.marks + 1 : extreme;
      int32_t* column = keys + int64_t{scale.columns[side]} * stride;
      for (int i = 0; i < count; ++i) {
        const int32_t key = found[i];
        column[i] = std::abs(values[i]) > least ? key : missing;
      }
      std::fill(column + count, column + stride, 0);
    }
  }
}

template void MakeKeys(const Scales&, const float*, int, int64_t, int32_t*,
                       int);
template void MakeKeys(const Scales&, const double*, int, int64_t, int32_t*,
                       int);

}  // namespace inlay
