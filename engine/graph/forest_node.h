// How every format puts a forest into a graph.
#ifndef ENGINE_GRAPH_FOREST_NODE_H_
#define ENGINE_GRAPH_FOREST_NODE_H_

#include "absl/status/statusor.h"
#include "engine/graph/expansion.h"
#include "engine/trees/forest.h"

namespace inlay {

// Lays it out, and returns its [N, targets] sums for the rows of `x`.
absl::StatusOr<ValueId> AddForest(Expansion& nodes, ValueId x,
                                  const Forest& forest);

}  // namespace inlay

#endif  // ENGINE_GRAPH_FOREST_NODE_H_
