// Taking away what a graph does not need.
#ifndef ENGINE_GRAPH_PRUNE_H_
#define ENGINE_GRAPH_PRUNE_H_

#include <vector>

#include "engine/graph/graph.h"

namespace inlay {

// Makes each of `values` that is not kNoValue into to[value].
void Renumber(std::vector<ValueId>& values, const std::vector<ValueId>& to);

// Removes the nodes and values that no output depends on, and renumbers the
// rest. Inputs stay.
void RemoveDeadCode(Graph& graph);

}  // namespace inlay

#endif  // ENGINE_GRAPH_PRUNE_H_
