#include "engine/formats/onnx/classes.h"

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
      const auto& rows =
          graph.inputs.empty() ? std::nullopt : graph.inputs[0].spec.dims;
      if (spec.dims && !spec.dims->empty() && rows && rows->size() == 2)
        spec.dims->front() = rows->front();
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
