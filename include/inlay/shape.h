// The extents of a tensor, outermost first.
#ifndef INLAY_SHAPE_H_
#define INLAY_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace inlay {

using Shape = absl::InlinedVector<int64_t, 6>;
using IntSpan = absl::Span<const int64_t>;

// For the shape of a tensor, whose count cannot overflow.
inline int64_t ElementCount(IntSpan shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// "[1,3,224,224]". Long lists are cut short.
std::string ShapeString(IntSpan shape);

}  // namespace inlay

#endif  // INLAY_SHAPE_H_
