#include "engine/rewrite/rewrite.h"

#include <algorithm>
#include <utility>

#include "engine/graph/prune.h"
#include "engine/ops/control.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

struct Setting {
  int64_t memory_limit;
  Precision precision;
  bool is_subgraph = false;
  bool in_loop = false;
};

// Appends the node, or what it expands into.
absl::Status Append(Node node, Graph& graph, bool folded) {
  const OpDef& def = *FindOp(node.op);
  if (def.expand == nullptr || (def.expands_late && !folded)) {
    graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }
  std::vector<Node> earlier = std::exchange(graph.nodes, {});
  const absl::Status status = def.expand(node, graph);
  if (!status.ok()) return Annotate(status, node.Label());
  for (Node& part : std::exchange(graph.nodes, std::move(earlier))) {
    INLAY_RETURN_IF_ERROR(Append(std::move(part), graph, folded));
  }
  return absl::OkStatus();
}

// A forest's layout can be far larger than its node.
absl::Status Expand(Graph& graph, bool folded, int64_t memory_limit) {
  int64_t made = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const size_t first = graph.values.size();
    INLAY_RETURN_IF_ERROR(Append(std::move(node), graph, folded));
    for (const Graph::Value& value :
         absl::MakeSpan(graph.values).subspan(first))
      made += value.constant ? value.constant->byte_size() : 0;
    if (made > memory_limit)
      return OverMemoryLimit("laying it out", made, memory_limit);
  }
  return absl::OkStatus();
}

void Tidy(Graph& graph) {
  MergeDuplicates(graph);
  RemoveDeadCode(graph);
}

void RemoveAllDeadCode(Graph& graph) {
  RemoveDeadCode(graph);
  for (const Node& node : graph.nodes) {
    for (Graph* inner : node.Subgraphs()) RemoveAllDeadCode(*inner);
  }
}

absl::Status Simplify(Graph& graph, Setting setting) {
  const auto fold = [&](bool dequantizes) {
    return FoldConstants(graph, setting.memory_limit, setting.is_subgraph,
                         dequantizes);
  };
  INLAY_RETURN_IF_ERROR(Expand(graph, /*folded=*/false, setting.memory_limit));
  INLAY_RETURN_IF_ERROR(EncodeStrings(graph, setting.is_subgraph));
  Tidy(graph);
  const bool is_quantized =
      std::ranges::count(graph.nodes, "DequantizeLinear", &Node::op) != 0;
  if (is_quantized) {
    INLAY_RETURN_IF_ERROR(fold(/*dequantizes=*/false));
    MergeDuplicates(graph);
    UseInt8Products(graph);
    Tidy(graph);
  }
  INLAY_RETURN_IF_ERROR(fold(/*dequantizes=*/false));
  INLAY_RETURN_IF_ERROR(
      PackWeights(graph, setting.precision, setting.memory_limit));
  Tidy(graph);
  if (is_quantized) INLAY_RETURN_IF_ERROR(fold(/*dequantizes=*/true));
  INLAY_RETURN_IF_ERROR(Expand(graph, /*folded=*/true, setting.memory_limit));
  WidenHalves(graph, setting.is_subgraph);
  Tidy(graph);
  INLAY_RETURN_IF_ERROR(fold(/*dequantizes=*/true));
  MergeBatchNorms(graph);
  ReadDimensionsDirectly(graph);
  RecogniseLogSoftmax(graph);
  if (setting.in_loop) FreeSliceBounds(graph);
  for (Node& node : graph.nodes) {
    BindCapturedConstants(graph, node);
    for (Graph* inner : node.Subgraphs()) {
      INLAY_RETURN_IF_ERROR(
          Simplify(*inner, {setting.memory_limit, setting.precision, true,
                            setting.in_loop || node.op == kLoop}));
    }
    RemoveUnreadCaptures(node);
  }
  Tidy(graph);
  return absl::OkStatus();
}

}  // namespace

absl::Status Rewrite(Graph& graph, int64_t memory_limit, Precision precision) {
  RemoveAllDeadCode(graph);
  INLAY_RETURN_IF_ERROR(CheckOperators(graph));
  return Simplify(graph, {memory_limit, precision});
}

}  // namespace inlay
