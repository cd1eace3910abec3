// What the operators of the domain ai.onnx.ml share.
#ifndef ENGINE_OPS_ML_COMMON_H_
#define ENGINE_OPS_ML_COMMON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/expansion.h"
#include "engine/graph/type_codes.h"
#include "engine/ops/op.h"

namespace inlay {

// An attribute that is a list; empty if it is absent.
template <typename T>
absl::Span<const T> ListOf(const Node& node, std::string_view name) {
  const auto* list = node.Find<std::vector<T>>(name);
  return list != nullptr ? absl::MakeConstSpan(*list) : absl::Span<const T>();
}

// The numbers of the attribute `name`, or else of NAME_as_tensor.
absl::StatusOr<std::vector<double>> RealsOf(const Node& node,
                                            const std::string& name);

// The one of these attributes that has any elements, as a vector.
absl::StatusOr<Tensor> OneOf(const Node& node,
                             std::initializer_list<const char*> names);

absl::Status ExpectCount(std::string_view name, size_t count, size_t expected);

// x as a matrix: a vector is one row. Integers become float32.
Value RealRows(Op& op, const Value& x);

// A float32 matrix of `width`, each row of which compute(buffers, row, result)
// makes from that row of the first input, which is one too.
template <typename Compute>
Value ForEachRow(Op& op, const char* name, absl::Span<const Value> inputs,
                 int64_t width, int64_t cost, Compute compute) {
  const int64_t rows = inputs[0].shape[0];
  const int64_t given = inputs[0].shape[1];
  const auto run = [=](const Buffers& buffers) {
    buffers.ForEach(rows, cost, [&](int64_t row) {
      compute(buffers, buffers.in<float>(0) + row * given,
              buffers.out<float>() + row * width);
    });
    return absl::OkStatus();
  };
  return op.Call({.name = name, .run = run, .is_steady = true}, inputs,
                 DataType::kFloat32, {rows, width});
}

// What is done to a model's scores. These are TreeEnsemble's codes.
enum class Transform : uint8_t {
  kNone,
  kSoftmax,
  kLogistic,
  kSoftmaxZero,
  kProbit
};
absl::StatusOr<Transform> TransformOf(const Node& node);

// Ends a regressor. Its result is float32, unless the model declares float64.
void SetRegression(Expansion& nodes, const Node& node, ValueId scores,
                   Transform transform);

// End a classifier, whose outputs are a label and scores. `winner` is [N].
void SetClasses(Expansion& nodes, const Node& node, const Tensor& labels,
                ValueId winner, ValueId scores, Transform transform);
ValueId Highest(Expansion& nodes, ValueId scores);
// Of two classes, with one [N, 1] score: the second wins above `threshold`.
ValueId Above(Expansion& nodes, ValueId score, double threshold);
// That score as the second of two. The first is 1 - score if it
// `is_probability` and is not to be transformed by the logistic function, and
// otherwise -score.
ValueId BothScores(Expansion& nodes, ValueId score, bool is_probability,
                   Transform transform);

}  // namespace inlay

#endif  // ENGINE_OPS_ML_COMMON_H_
