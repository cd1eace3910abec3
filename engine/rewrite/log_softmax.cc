#include <optional>
#include <vector>

#include "engine/ops/op.h"
#include "engine/rewrite/rewrite.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// The one axis that a reduction takes and keeps.
std::optional<int64_t> SoleAxis(const Graph& graph, const Node& node) {
  const auto listed = node.Get<std::vector<int64_t>>("axes", {});
  Ints axes(listed.begin(), listed.end());
  if (const Tensor* given = graph.constant(node.input(1)))
    axes = IntegersOf(*given).value_or(Ints());
  if (axes.size() != 1 || node.Get<int64_t>("keepdims", 1) == 0)
    return std::nullopt;
  return axes[0];
}

}  // namespace

void RecogniseLogSoftmax(Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  const auto source = [&](const Node* node, size_t input, const char* op) {
    const Node* found =
        node != nullptr ? producers[node->inputs[input]] : nullptr;
    return found != nullptr && found->op == op ? found : nullptr;
  };
  for (Node& node : graph.nodes) {
    if (node.output(0) != kNoValue) producers[node.outputs[0]] = &node;
    if (node.op != "Sub") continue;
    const Node* shifted = source(&node, 0, "Sub");
    const Node* largest = source(shifted, 1, "ReduceMax");
    const Node* sum = source(source(&node, 1, "Log"), 0, "ReduceSum");
    if (largest == nullptr || largest->inputs[0] != shifted->inputs[0] ||
        source(source(sum, 0, "Exp"), 0, "Sub") != shifted)
      continue;
    const std::optional<int64_t> axis = SoleAxis(graph, *largest);
    if (!axis || axis != SoleAxis(graph, *sum)) continue;
    node.written_as = std::exchange(node.op, "LogSoftmax");
    node.opset = 13;
    node.inputs = {largest->inputs[0]};
    node.attributes = {{"axis", *axis}};
  }
}

}  // namespace inlay
