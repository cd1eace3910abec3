#include "engine/graph/prune.h"

#include <algorithm>
#include <utility>

namespace inlay {

void Renumber(std::vector<ValueId>& values, const std::vector<ValueId>& to) {
  for (ValueId& value : values) {
    if (value != kNoValue) value = to[value];
  }
}

void RemoveDeadCode(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const Graph::ValueInfo& info : graph.inputs) live[info.value] = true;
  for (const Graph::ValueInfo& info : graph.outputs) live[info.value] = true;
  const auto is_live = [&](ValueId value) {
    return value != kNoValue && live[value];
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_live)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) live[input] = true;
    }
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return std::ranges::none_of(node.outputs, is_live);
  });

  // An output that nothing reads becomes one that is left out.
  std::vector<ValueId> renumbered(graph.values.size(), kNoValue);
  std::vector<Graph::Value> values;
  for (size_t value = 0; value < live.size(); ++value) {
    if (!live[value]) continue;
    renumbered[value] = static_cast<ValueId>(values.size());
    values.push_back(std::move(graph.values[value]));
  }
  graph.values = std::move(values);
  for (Node& node : graph.nodes) {
    Renumber(node.inputs, renumbered);
    Renumber(node.outputs, renumbered);
  }
  for (Graph::ValueInfo& info : graph.inputs)
    info.value = renumbered[info.value];
  for (Graph::ValueInfo& info : graph.outputs)
    info.value = renumbered[info.value];
}

}  // namespace inlay
