#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "engine/graph/prune.h"
#include "engine/ops/registry.h"
#include "engine/rewrite/rewrite.h"

namespace inlay {
namespace {

// Exporters repeat axes and scalars; larger constants are seldom equal.
constexpr int64_t kMaxComparedBytes = 256;

}  // namespace

void MergeDuplicates(Graph& graph) {
  std::vector<ValueId> same(graph.values.size());
  std::iota(same.begin(), same.end(), 0);
  absl::flat_hash_map<std::string, ValueId> constants;
  for (ValueId& value : same) {
    const Tensor* constant = graph.constant(value);
    if (constant == nullptr || constant->byte_size() > kMaxComparedBytes)
      continue;
    std::string key;
    AppendToKey(*constant, key);
    value = constants.emplace(std::move(key), value).first->second;
  }

  absl::flat_hash_map<std::string, const Node*> nodes;
  for (Node& node : graph.nodes) {
    Renumber(node.inputs, same);
    if (node.op == "Identity") {
      if (node.output(0) != kNoValue) same[node.outputs[0]] = node.inputs[0];
    } else if (const OpDef& def = *FindOp(node.op);
               !def.random && !def.interpreted()) {
      const std::string key =
          absl::StrCat(absl::StrJoin(node.inputs, ","), " ", node.Signature());
      const Node& first = *nodes.emplace(key, &node).first->second;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kNoValue)
          same[node.outputs[i]] = first.outputs[i];
      }
    }
  }
  for (Graph::ValueInfo& output : graph.outputs)
    output.value = same[output.value];
}

}  // namespace inlay
