#include "engine/formats/onnx/classes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/graph/type_codes.h"

namespace inlay {
namespace {

constexpr char kZipMap[] = "ai.onnx.ml.ZipMap";

std::vector<std::string> LabelsOf(const Node& node) {
  auto labels = node.Get<std::vector<std::string>>("classlabels_strings", {});
  for (const char* name : {"classlabels_int64s", "classlabels_ints"}) {
    for (const int64_t label : node.Get<std::vector<int64_t>>(name, {}))
      labels.push_back(absl::StrCat(label));
  }
  return labels;
}

// An SVM with no probabilities scores pairs of classes instead.
bool ScoresClasses(const Node& node) {
  return node.op == "ai.onnx.ml.TreeEnsembleClassifier" ||
         node.op == "ai.onnx.ml.LinearClassifier" ||
         (node.op == "ai.onnx.ml.SVMClassifier" &&
          node.attributes.contains("prob_a"));
}

// A classifier of several targets gives a tensor list, with a matrix for each.
// Those become outputs NAME_0, NAME_1 and so on.
void SpreadLists(Graph& graph, absl::flat_hash_set<std::string>& mended) {
  const auto is_tabular = [](const Node& node) {
    return node.op.starts_with("ai.onnx.ml.");
  };
  if (std::ranges::none_of(graph.nodes, is_tabular)) return;
  std::vector<const Node*> lists(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.output(0) == kNoValue || node.input(0) == kNoValue) continue;
    if (node.op == "Identity") lists[node.outputs[0]] = lists[node.inputs[0]];
    if (node.op == "SequenceConstruct" &&
        std::ranges::count(node.inputs, kNoValue) == 0)
      lists[node.outputs[0]] = &node;
  }
  for (Graph::ValueInfo& output : std::exchange(graph.outputs, {})) {
    const Node* list = lists[output.value];
    if (list == nullptr) {
      graph.outputs.push_back(std::move(output));
      continue;
    }
    mended.insert(output.spec.name);
    for (size_t i = 0; i < list->inputs.size(); ++i)
      graph.outputs.push_back({{absl::StrCat(output.spec.name, "_", i),
                                DataType::kFloat32, std::vector<Dim>(2)},
                               list->inputs[i]});
  }
}

}  // namespace

absl::flat_hash_set<std::string> LabelClasses(Graph& graph) {
  // By value: the node that it comes from through those that keep its columns,
  // and which of that node's outputs it is.
  std::vector<std::pair<const Node*, size_t>> sources(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool passes = node.input(0) != kNoValue &&
                        (node.op == "Identity" || node.op == "Cast" ||
                         node.op == "ai.onnx.ml.Normalizer");
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue)
        sources[node.outputs[i]] =
            passes ? sources[node.inputs[0]] : std::pair(&node, i);
    }
  }
  absl::flat_hash_set<std::string> matrices;
  SpreadLists(graph, matrices);
  for (Graph::ValueInfo& output : graph.outputs) {
    const auto [node, index] = sources[output.value];
    TensorSpec& spec = output.spec;
    if (node == nullptr) continue;
    if (node->op == kZipMap) {
      spec.type = DataType::kFloat32;
      spec.labels = LabelsOf(*node);
      spec.dims = {Dim(), {std::ssize(spec.labels)}};
      matrices.insert(spec.name);
    } else if (ScoresClasses(*node)) {
      if (index == 1) spec.labels = LabelsOf(*node);
      // onnxmltools declares one label, however many rows there are.
      if (spec.dims && !spec.dims->empty() && spec.dims->front().size == 1)
        spec.dims->front() = {};
    }
  }
  for (Node& node : graph.nodes) {
    if (node.op != kZipMap) continue;
    node.written_as = std::exchange(node.op, "Cast");
    node.attributes = {{"to", kFloat32Code}};
  }
  return matrices;
}

}  // namespace inlay
