// Loop nests: several views stepped through together.
#ifndef ENGINE_GEOMETRY_NEST_H_
#define ENGINE_GEOMETRY_NEST_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "engine/geometry/view.h"
#include "engine/tensor/sizes.h"

namespace inlay {

// One set of loops, outermost first, and each view's strides over them.
struct Nest {
  struct Stream {
    int64_t offset;
    Ints strides;
  };

  // Stream `index`, with the loops taken in `order`.
  View Reordered(size_t index, IntSpan order) const;

  // Runs one loop backwards, in every stream.
  void Reverse(size_t loop);

  Ints extents;
  absl::InlinedVector<Stream, 4> streams;
};

// The fewest loops that serve all `views`, which have one non-zero size. Fails
// if they factor it in ways that do not nest, such as 2 x 3 and 3 x 2.
std::optional<Nest> Align(absl::Span<const View* const> views);

// The order of loops that walks forward through memory: by falling size of
// stride. Loops of stride 0 keep their places.
Ints MemoryOrder(IntSpan strides);

// The strides of a dense tensor whose axes lie in memory in `order`.
Ints StridesInOrder(IntSpan extents, IntSpan order);

}  // namespace inlay

#endif  // ENGINE_GEOMETRY_NEST_H_
