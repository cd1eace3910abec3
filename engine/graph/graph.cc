#include "engine/graph/graph.h"

#include <functional>
#include <queue>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {

std::string Node::Label() const {
  const std::string& kind = written_as.empty() ? op : written_as;
  if (name.empty()) return absl::StrCat(kind, " node at position ", position);
  return absl::StrCat(kind, " node ", Quote(name));
}

std::vector<Graph*> Node::Subgraphs() const {
  std::vector<Graph*> graphs;
  for (const auto& [attribute, value] : attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

std::string Node::Signature() const {
  std::string key = absl::StrCat(op, " ", opset, " ");
  for (const ValueId output : outputs) key += output == kNoValue ? '-' : '+';
  for (const auto& [attribute, value] : attributes) {
    absl::StrAppend(&key, " ", attribute, " ");
    if (const std::optional<Tensor> tensor = AsTensor(value))
      AppendToKey(*tensor, key);
  }
  return key;
}

std::optional<Tensor> AsTensor(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) {
    return Tensor::Of<int64_t>({}, {*number});
  }
  if (const auto* number = std::get_if<float>(&attribute)) {
    return Tensor::Of<float>({}, {*number});
  }
  if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute)) {
    return Tensor::Of<int64_t>({std::ssize(*list)}, *list);
  }
  if (const auto* list = std::get_if<std::vector<float>>(&attribute)) {
    return Tensor::Of<float>({std::ssize(*list)}, *list);
  }
  if (const auto* text = std::get_if<std::string>(&attribute))
    return Tensor::OfStrings({}, {*text}).value();
  if (const auto* list = std::get_if<std::vector<std::string>>(&attribute))
    return Tensor::OfStrings(
               {std::ssize(*list)},
               std::vector<absl::string_view>(list->begin(), list->end()))
        .value();
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return *tensor;
  return std::nullopt;
}

void AppendToKey(DataType type, IntSpan shape, std::string& key) {
  key += static_cast<char>(type);
  key += static_cast<char>(shape.size());
  key.append(reinterpret_cast<const char*>(shape.data()),
             shape.size() * sizeof(int64_t));
}

void AppendToKey(const Tensor& tensor, std::string& key) {
  AppendToKey(tensor.type(), tensor.shape(), key);
  if (tensor.size() > 0) key.append(tensor.data<char>(), tensor.byte_size());
}

ValueId Graph::AddValue(std::string name) {
  values.push_back({std::move(name)});
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::AddConstant(Tensor constant, std::string name) {
  const ValueId value = AddValue(std::move(name));
  values[value].constant = std::move(constant);
  return value;
}

ValueId Graph::AddInput(TensorSpec spec) {
  const ValueId value = AddValue(spec.name);
  inputs.push_back({std::move(spec), value});
  return value;
}

absl::Status SortNodes(Graph& graph) {
  std::vector<bool> produced(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) produced[output] = true;
    }
  }
  std::vector<std::vector<int>> readers(graph.values.size());
  std::vector<int> waiting(graph.nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    for (const ValueId input : graph.nodes[n].inputs) {
      if (input == kNoValue || !produced[input]) continue;
      readers[input].push_back(n);
      ++waiting[n];
    }
    if (waiting[n] == 0) ready.push(n);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const ValueId output : sorted.back().outputs) {
      if (output == kNoValue) continue;
      for (const int reader : readers[output]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t i = 0; i < waiting.size(); ++i) {
    if (waiting[i] > 0)
      return Invalid(graph.nodes[i].Label(), " depends on a cycle");
  }
  graph.nodes = std::move(sorted);
  return absl::OkStatus();
}

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++uses[input];
    }
  }
  for (const Graph::ValueInfo& output : graph.outputs) ++uses[output.value];
  return uses;
}

}  // namespace inlay
