#include <optional>
#include <utility>
#include <vector>

#include "engine/rewrite/rewrite.h"

namespace inlay {
namespace {

constexpr const char* kDimension = "inlay.Dimension";

// The only element of an int64 constant of this rank.
std::optional<int64_t> SoleInt(const Graph& graph, ValueId value, size_t rank) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || tensor->type() != DataType::kInt64 ||
      tensor->size() != 1 || tensor->shape().size() != rank) {
    return std::nullopt;
  }
  return tensor->data<int64_t>()[0];
}

bool GathersAlongFirstAxis(const Node& node) {
  const auto* axis = node.Find<int64_t>("axis");
  return node.op == "Gather" && (axis == nullptr || *axis == 0);
}

bool AddsFirstAxis(const Graph& graph, const Node& node) {
  if (node.op != "Unsqueeze") return false;
  if (node.inputs.size() > 1) return SoleInt(graph, node.inputs[1], 1) == 0;
  const auto* axes = node.Find<std::vector<int64_t>>("axes");
  return axes != nullptr && *axes == std::vector<int64_t>{0};
}

void Replace(Node& node, ValueId tensor, int64_t axis, bool as_list) {
  node.written_as = std::exchange(node.op, kDimension);
  node.inputs = {tensor};
  node.attributes = {{"axis", axis}, {"as_list", int64_t{as_list}}};
}

}  // namespace

void ReadDimensionsDirectly(Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.outputs[0] != kNoValue) producers[node.outputs[0]] = &node;
    if (node.inputs.empty() || node.inputs[0] == kNoValue) continue;
    const Node* source = producers[node.inputs[0]];
    if (source == nullptr) continue;
    if (source->op == "Shape" && source->attributes.empty() &&
        GathersAlongFirstAxis(node)) {
      if (const std::optional<int64_t> axis =
              SoleInt(graph, node.inputs[1], 0)) {
        Replace(node, source->inputs[0], *axis, false);
      }
    } else if (source->op == kDimension &&
               *source->Find<int64_t>("as_list") == 0 &&
               AddsFirstAxis(graph, node)) {
      Replace(node, source->inputs[0], *source->Find<int64_t>("axis"), true);
    }
  }
}

}  // namespace inlay
