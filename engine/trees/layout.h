// A forest as it is kept for running: one block of bytes with no pointers. So
// it is a weight like any other, to the memory budget and the compile cache.
#ifndef ENGINE_TREES_LAYOUT_H_
#define ENGINE_TREES_LAYOUT_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/kernels/forest.h"
#include "engine/trees/forest.h"
#include "engine/trees/keys.h"
#include "inlay/tensor.h"

namespace inlay {

// What planning needs to know of it.
struct ForestSizes {
  int64_t features;  // The fewest that a row may have.
  int64_t columns;   // At least one, so that there are keys to point at.
  int64_t trees;
  int64_t targets;
  int64_t steps;  // The most that one row takes, in all the trees.
};

struct LaidOutForest {
  Tensor bytes;
  ForestSizes sizes;
};

// Refuses a cycle, an index that is out of range, and a forest that is past its
// limits, in time that is linear in its size.
absl::StatusOr<LaidOutForest> LayOut(const Forest& forest);

// Refers to those bytes.
struct ForestLayout {
  static ForestLayout Of(const std::byte* bytes);

  KeyTrees walk;
  Scales scales;
  Forest::Aggregate aggregate;
  // Of the sums' type: where each target starts, and then the leaves' values.
  const std::byte* values;
};

}  // namespace inlay

#endif  // ENGINE_TREES_LAYOUT_H_
