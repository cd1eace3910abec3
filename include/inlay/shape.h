// Shapes, and size arithmetic that cannot overflow.
#ifndef INLAY_SHAPE_H_
#define INLAY_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/data_type.h"

namespace inlay {

// A short list of integers: extents, axes, strides.
using Ints = absl::InlinedVector<int64_t, 6>;
using IntSpan = absl::Span<const int64_t>;
using Shape = Ints;

inline constexpr int kMaxRank = 64;  // NumPy's limit.

// No shape's non-zero extents multiply to more than this, so offsets, byte
// counts and sums of a few of them fit int64_t unchecked.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;

// The bytes of a dense tensor. Fails for a negative extent, or past kMaxRank or
// kMaxElements. Every shape from a file or a request passes through here.
absl::StatusOr<int64_t> CheckedByteSize(DataType type, IntSpan shape);

// The element count of a shape that has passed CheckedByteSize.
inline int64_t ElementCount(IntSpan shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// "[1,3,224,224]". Long lists are cut short.
std::string ShapeString(IntSpan shape);

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

}  // namespace inlay

#endif  // INLAY_SHAPE_H_
