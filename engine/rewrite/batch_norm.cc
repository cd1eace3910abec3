#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/rewrite/rewrite.h"

namespace inlay {
namespace {

// The values of a constant float32 vector of `length`, or null.
const float* Vector(const Graph& graph, ValueId value, int64_t length) {
  const Tensor* tensor = graph.constant(value);
  const bool fits = tensor != nullptr && tensor->type() == DataType::kFloat32 &&
                    tensor->shape() == Shape{length};
  return fits ? tensor->data<float>() : nullptr;
}

bool IsInference(const Node& norm) {
  const auto* training = norm.Find<int64_t>("training_mode");
  const auto* spatial = norm.Find<int64_t>("spatial");
  return (training == nullptr || *training == 0) &&
         (spatial == nullptr || *spatial == 1) && norm.output(1) == kNoValue &&
         norm.output(2) == kNoValue;
}

// Gives `conv` new weights and a new bias that include `norm`, if it can.
bool Merge(Graph& graph, Node& conv, const Node& norm) {
  const Tensor* weights = graph.constant(conv.inputs[1]);
  if (weights == nullptr || weights->type() != DataType::kFloat32 ||
      weights->shape().empty() || weights->size() == 0 || !IsInference(norm)) {
    return false;
  }
  const int64_t filters = weights->shape()[0];
  std::array<const float*, 4> statistics{};
  for (size_t i = 0; i < statistics.size(); ++i) {
    statistics[i] = Vector(graph, norm.inputs[i + 1], filters);
    if (statistics[i] == nullptr) return false;
  }
  const auto [scale, shift, mean, variance] = statistics;
  conv.inputs.resize(3, kNoValue);
  const float* bias = Vector(graph, conv.inputs[2], filters);
  if (bias == nullptr && conv.inputs[2] != kNoValue) return false;
  const auto* epsilon = norm.Find<float>("epsilon");

  absl::StatusOr<Tensor> scaled =
      Tensor::Allocate(weights->type(), weights->shape());
  if (!scaled.ok()) return false;
  std::vector<float> new_bias;
  const int64_t depth = weights->size() / filters;
  for (int64_t f = 0; f < filters; ++f) {
    const double factor =
        scale[f] / std::sqrt(double{variance[f]} +
                             (epsilon != nullptr ? *epsilon : 1e-5F));
    for (int64_t i = f * depth; i < (f + 1) * depth; ++i) {
      scaled->mutable_data<float>()[i] =
          static_cast<float>(weights->data<float>()[i] * factor);
    }
    const double centred = (bias != nullptr ? bias[f] : 0.0) - mean[f];
    new_bias.push_back(static_cast<float>(centred * factor + shift[f]));
  }
  conv.inputs[1] = graph.AddConstant(*std::move(scaled));
  conv.inputs[2] = graph.AddConstant(Tensor::Of<float>({filters}, new_bias));
  return true;
}

}  // namespace

void MergeBatchNorms(Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<Node*> convolutions(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.op == "Conv") convolutions[node.outputs[0]] = &node;
    if (node.op != "BatchNormalization") continue;
    Node* conv = convolutions[node.inputs[0]];
    if (conv == nullptr || uses[node.inputs[0]] != 1) continue;
    const ValueId old_weights = conv->inputs[1];
    if (!Merge(graph, *conv, node)) continue;
    if (uses[old_weights] == 1) graph.values[old_weights].constant.reset();
    node = {.op = "Identity",
            .inputs = {node.inputs[0]},
            .outputs = {node.outputs[0]}};
  }
}

}  // namespace inlay
