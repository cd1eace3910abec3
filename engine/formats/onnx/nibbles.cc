#include "engine/formats/onnx/nibbles.h"

#include <algorithm>

#include "engine/graph/decoder_nodes.h"
#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<Tensor> WidenNibbles(const Tensor& bytes, bool is_signed,
                                    const Shape& shape) {
  INLAY_ASSIGN_OR_RETURN(Tensor levels,
                         Tensor::Allocate(DataType::kInt8, shape));
  const int sign = is_signed ? 8 : 0;
  const auto* from = bytes.data<uint8_t>();
  auto* to = levels.mutable_data<int8_t>();
  for (int64_t i = 0, count = levels.size(); i < count; ++i)
    to[i] =
        static_cast<int8_t>(((from[i / 2] >> (i % 2 * 4) & 15) ^ sign) - sign);
  return levels;
}

absl::Status CheckNibbleUses(const Graph& graph,
                             const absl::flat_hash_set<const void*>& widened) {
  const auto was_widened = [&](const Tensor* tensor) {
    return tensor != nullptr && widened.contains(tensor->data());
  };
  const auto is_nibbles = [&](ValueId value) {
    return was_widened(graph.constant(value));
  };
  const auto holds_nibbles = [&](const auto& attribute) {
    return was_widened(std::get_if<Tensor>(&attribute.second));
  };
  const absl::Status refusal = Unsupported(
      "4-bit tensors are supported only as the constant inputs of "
      "DequantizeLinear and GatherBlockQuantized");
  for (const Node& node : graph.nodes) {
    if (node.op == "DequantizeLinear" || node.op == kGatherBlockQuantized)
      continue;
    if (std::ranges::any_of(node.inputs, is_nibbles) ||
        std::ranges::any_of(node.attributes, holds_nibbles))
      return Annotate(refusal, node.Label());
    for (const Graph* inner : node.Subgraphs())
      INLAY_RETURN_IF_ERROR(CheckNibbleUses(*inner, widened));
  }
  if (std::ranges::any_of(graph.outputs, is_nibbles, &Graph::ValueInfo::value))
    return refusal;
  return absl::OkStatus();
}

}  // namespace inlay
