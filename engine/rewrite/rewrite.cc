#include "engine/rewrite/rewrite.h"

#include <utility>

#include "engine/ops/registry.h"

namespace inlay {
namespace {

absl::Status ExpandNodes(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const OpDef& def = *FindOp(node.op);
    if (def.expand == nullptr) {
      graph.nodes.push_back(std::move(node));
    } else if (const absl::Status status = def.expand(node, graph);
               !status.ok()) {
      return Annotate(status, node.Label());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Rewrite(Graph& graph, int64_t memory_limit) {
  RemoveDeadCode(graph);
  INLAY_RETURN_IF_ERROR(CheckOperators(graph));
  INLAY_RETURN_IF_ERROR(ExpandNodes(graph));
  MergeDuplicates(graph);
  RemoveDeadCode(graph);
  INLAY_RETURN_IF_ERROR(FoldConstants(graph, memory_limit));
  WidenHalfWeights(graph);
  MergeDuplicates(graph);
  RemoveDeadCode(graph);
  INLAY_RETURN_IF_ERROR(FoldConstants(graph, memory_limit));
  MergeBatchNorms(graph);
  ReadDimensionsDirectly(graph);
  MergeDuplicates(graph);
  RemoveDeadCode(graph);
  return absl::OkStatus();
}

}  // namespace inlay
