// A model in memory. Every file format is read into this.
#ifndef ENGINE_GRAPH_GRAPH_H_
#define ENGINE_GRAPH_GRAPH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "inlay/tensor.h"

namespace inlay {

using ValueId = int;
inline constexpr ValueId kNoValue =
    -1;  // An optional operand that is left out.

struct Graph;
// A branch, or a loop's body. It belongs to one node, and has values of its
// own.
using Subgraph = std::shared_ptr<Graph>;

// std::monostate stands for a kind of attribute that is not read.
using Attribute = std::variant<std::monostate, int64_t, float, std::string,
                               Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// The numbers or the strings of an attribute that has any.
std::optional<Tensor> AsTensor(const Attribute& attribute);

struct Node {
  // The attribute, or null if it is absent or of another kind.
  template <typename T>
  const T* Find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }

  template <typename T>
  T Get(std::string_view attribute, T otherwise) const {
    const T* found = Find<T>(attribute);
    return found != nullptr ? *found : otherwise;
  }

  // kNoValue past the end, as for one that is left out.
  ValueId input(size_t i) const {
    return i < inputs.size() ? inputs[i] : kNoValue;
  }
  ValueId output(size_t i) const {
    return i < outputs.size() ? outputs[i] : kNoValue;
  }

  // In order of their attributes' names.
  std::vector<Graph*> Subgraphs() const;

  // For messages: `Add node "sum"`, or `Add node at position 3`.
  std::string Label() const;

  // Equal for nodes that compute the same function of their inputs, if they
  // have no subgraphs.
  std::string Signature() const;

  std::string op;  // "Add", or outside ONNX's default domain, "domain.Name".
  int opset = 0;   // The version of the domain.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::string name;        // May be empty.
  int position = 0;        // Among the file's nodes, from 0.
  std::string written_as;  // The file's operator, if this is only a part of it.
  // How many of the last inputs its subgraphs read from the graph around them.
  // They are also the last inputs of each subgraph.
  int captures = 0;
};

struct Graph {
  struct Value {
    std::string name;
    std::optional<Tensor> constant;
  };

  // An input or output. Its name need not be the value's. A subgraph's spec is
  // only a hint.
  struct ValueInfo {
    TensorSpec spec;
    ValueId value;
  };

  ValueId AddValue(std::string name = {});
  ValueId AddConstant(Tensor constant, std::string name = {});
  ValueId AddInput(TensorSpec spec);

  const Tensor* constant(ValueId value) const {
    if (value == kNoValue || !values[value].constant) return nullptr;
    return &*values[value].constant;
  }

  // Each value is an input, a constant, or the output of exactly one node.
  std::vector<Value> values;
  std::vector<Node> nodes;  // Each comes after those that make its inputs.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  // How many of the last inputs, and of the last outputs, are the model's own
  // state: each such output is its input on the next call. On the first, that
  // input has no elements, and the graph supplies the initial value.
  int states = 0;
  // What the last inputs are if a request leaves them out. A graph with states
  // has none.
  std::vector<Tensor> defaults;
  // Once it is rewritten: the strings that its constants' ids stand for.
  Tensor strings;
  // What its file has that cannot be read. Such a graph is refused, along with
  // its unsupported operators.
  std::vector<std::string> unread;
};

// Appends the tensor's type and shape to a key, unambiguously.
void AppendToKey(DataType type, IntSpan shape, std::string& key);
// The same, with its elements.
void AppendToKey(const Tensor& tensor, std::string& key);

// Puts each node after those that make its inputs, and otherwise keeps their
// order. Fails if there is a cycle.
absl::Status SortNodes(Graph& graph);

// How often each value is read, by nodes and as an output.
std::vector<int> CountUses(const Graph& graph);

}  // namespace inlay

#endif  // ENGINE_GRAPH_GRAPH_H_
