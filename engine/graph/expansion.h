// Writes the nodes that stand in for one operator.
#ifndef ENGINE_GRAPH_EXPANSION_H_
#define ENGINE_GRAPH_EXPANSION_H_

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace inlay {

// The opset of the nodes that an Expansion writes, which include all of a
// TFLite or MNN file's. ONNX Runtime's own habits do not apply to them.
inline constexpr int kExpansionOpset = std::numeric_limits<int>::max();

// Its nodes have the newest opset's meaning, and in messages go by the name of
// `whole`. Both arguments must outlive it.
class Expansion {
 public:
  Expansion(Graph& graph, const Node& whole) : graph_(graph), whole_(whole) {}

  ValueId Add(std::string op, std::vector<ValueId> inputs,
              Attributes attributes = {}) {
    return AddMany(1, std::move(op), std::move(inputs),
                   std::move(attributes))[0];
  }
  std::vector<ValueId> AddMany(size_t outputs, std::string op,
                               std::vector<ValueId> inputs,
                               Attributes attributes = {});
  // The result is valid until the next node is added.
  Node& AddTo(std::vector<ValueId> outputs, std::string op,
              std::vector<ValueId> inputs, Attributes attributes = {});

  ValueId NewValue() { return graph_.AddValue("a part of " + whole_.Label()); }
  ValueId Constant(Tensor tensor) {
    return graph_.AddConstant(std::move(tensor));
  }
  // A scalar of x's type.
  ValueId Like(ValueId x, double number) {
    return Add("CastLike", {Constant(Tensor::Of<double>({}, {number})), x});
  }
  ValueId Scalar(int64_t number) {
    return graph_.AddConstant(Tensor::Of<int64_t>({}, {number}));
  }
  ValueId List(IntSpan numbers) {
    return graph_.AddConstant(
        Tensor::Of<int64_t>({std::ssize(numbers)}, numbers));
  }

  Graph& graph() { return graph_; }

 private:
  Graph& graph_;
  const Node& whole_;
};

}  // namespace inlay

#endif  // ENGINE_GRAPH_EXPANSION_H_
