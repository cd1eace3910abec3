// Weights that are stored in under 32 bits go straight into a kernel's panels,
// and so are never held as float32.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "engine/graph/decoder_nodes.h"
#include "engine/graph/expansion.h"
#include "engine/graph/type_codes.h"
#include "engine/lower/builder.h"
#include "engine/rewrite/rewrite.h"
#include "engine/rewrite/weight_matrix.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// What a node does with a constant matrix.
struct WeightUse {
  WeightMatrix matrix;
  ValueId
      other;  // The rows that it multiplies, or the indices that it gathers.
  bool gathers = false;
  bool rounds_rows = false;  // Whether its file allows them 8 bits.
  ValueId bias = kNoValue;
  DataType gathered_type = DataType::kFloat32;
  ValueId source = kNoValue;  // The constant, if it alone decides the matrix.
};

class WeightPacking {
 public:
  WeightPacking(Graph& graph, Precision precision, int64_t memory_limit)
      : graph_(graph),
        precision_(precision),
        memory_limit_(memory_limit),
        uses_(CountUses(graph)),
        // One scale for a whole row would lose a language model's small values.
        packs_products_(precision == Precision::kInt4 ||
                        (precision == Precision::kInt8 &&
                         std::ranges::count(graph.nodes, kCachedAttention,
                                            &Node::op) != 0)) {}

  absl::Status Run() {
    const std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const Node& node : nodes) {
      if (node.op == "DequantizeLinear") dequantized_[node.output(0)] = &node;
      const std::optional<WeightUse> use = UseOf(node);
      if (use && use->matrix.CanBePacked()) {
        INLAY_RETURN_IF_ERROR(Replace(node, *use));
        Release(node);
        if (packed_bytes_ > memory_limit_)
          return OverMemoryLimit("packing its weights", packed_bytes_,
                                 memory_limit_);
      } else {
        graph_.nodes.push_back(node);
      }
    }
    return absl::OkStatus();
  }

 private:
  const Tensor* Matrix(ValueId value) const {
    const Tensor* tensor = graph_.constant(value);
    return tensor != nullptr && tensor->shape().size() == 2 ? tensor : nullptr;
  }

  // Whether that input is a constant, and the next is one or is left out.
  bool HasConstantScales(const Node& node, size_t scales = 2) const {
    return graph_.constant(node.input(scales)) != nullptr &&
           (node.input(scales + 1) == kNoValue ||
            graph_.constant(node.input(scales + 1)) != nullptr);
  }

  std::optional<WeightUse> UseOf(const Node& node) const {
    if (node.op == kMatMulNBits) return OfMatMulNBits(node);
    if (node.op == kGatherBlockQuantized) return OfGather(node);
    if (node.op == "MatMul") return OfMatMul(node);
    if (node.op != kLinearLayer && node.op != kEmbeddingLayer)
      return std::nullopt;
    const bool gathers = node.op == kEmbeddingLayer;
    const ValueId source = node.inputs[gathers ? 0 : 1];
    const Tensor* weights = Matrix(source);
    if (weights == nullptr) return std::nullopt;
    const int64_t depth = weights->shape()[1];
    return WeightUse{.matrix = {depth, weights->shape()[0], {weights, depth}},
                     .other = node.inputs[gathers ? 1 : 0],
                     .gathers = gathers,
                     .source = source};
  }

  // Both of ONNX Runtime's operators have these attributes and inputs.
  WeightMatrix InBlocks(const Node& node, const Tensor* levels, int64_t depth,
                        int64_t columns, bool pads) const {
    constexpr int64_t kMostSide = int64_t{1} << 28;
    const auto block = node.Get<int64_t>("block_size", 128);
    const auto bits = node.Get<int64_t>("bits", 4);
    if (levels == nullptr || !HasConstantScales(node) || bits < 1 || bits > 8 ||
        std::min(block, depth) < 1 || std::max(block, depth) > kMostSide)
      return {};
    const int64_t blocks = CeilDiv(depth, block);
    return {
        .depth = depth,
        .columns = columns,
        .values = {levels, pads ? blocks * block : depth, bits},
        .block = block,
        .scales = {graph_.constant(node.input(2)), blocks},
        .zeros = {graph_.constant(node.input(3)), blocks, bits},
        .usual_zero = levels->type() == DataType::kUint8 ? 1 << (bits - 1) : 0};
  }

  std::optional<WeightUse> OfMatMulNBits(const Node& node) const {
    constexpr int64_t kInt8Accuracy = 4;
    if (node.input(4) != kNoValue ||
        node.Get<int64_t>("weight_prepacked", 0) != 0)
      return std::nullopt;
    return WeightUse{
        .matrix = InBlocks(node, graph_.constant(node.inputs[1]),
                           node.Get<int64_t>("K", 0), node.Get<int64_t>("N", 0),
                           /*pads=*/true),
        .other = node.inputs[0],
        .rounds_rows = node.Get<int64_t>("accuracy_level", 0) == kInt8Accuracy,
        .bias = node.input(5)};
  }

  std::optional<WeightUse> OfGather(const Node& node) const {
    const Tensor* levels = Matrix(node.inputs[0]);
    const auto bits = node.Get<int64_t>("bits", 4);
    const auto axis = node.Get<int64_t>("quantize_axis", 1);
    if (levels == nullptr || !HasConstantScales(node) || bits < 1 ||
        node.Get<int64_t>("gather_axis", 0) != 0 || (axis != 1 && axis != -1))
      return std::nullopt;
    const int64_t per_element =
        levels->type() == DataType::kUint8 ? 8 / bits : 1;
    return WeightUse{
        .matrix = InBlocks(node, levels, levels->shape()[1] * per_element,
                           levels->shape()[0], /*pads=*/false),
        .other = node.inputs[1],
        .gathers = true,
        .gathered_type = graph_.constant(node.inputs[2])->type()};
  }

  std::optional<WeightUse> OfMatMul(const Node& node) const {
    const auto found = dequantized_.find(node.inputs[1]);
    const Node* source = found != dequantized_.end() ? found->second : nullptr;
    const Tensor* weights =
        Matrix(source != nullptr ? source->inputs[0] : node.inputs[1]);
    if (weights == nullptr) return std::nullopt;
    const int64_t depth = weights->shape()[0];
    const int64_t columns = weights->shape()[1];
    WeightUse use{{depth, columns, {weights, depth, 8, true}}, node.inputs[0]};
    if (source == nullptr) {
      if (!packs_products_ || std::min(depth, columns) < kBlockDepth)
        return std::nullopt;
      return use;
    }
    const auto block = source->Get<int64_t>("block_size", 0);
    const auto axis = source->Get<int64_t>("axis", 1);
    if (block < 1 || block > depth * columns || (axis != 0 && axis != -2) ||
        !HasConstantScales(*source, 1))
      return std::nullopt;
    const int64_t blocks = CeilDiv(depth, block);
    use.matrix.block = block;
    use.matrix.scales = {graph_.constant(source->input(1)), blocks, 8, true};
    use.matrix.zeros = {graph_.constant(source->input(2)), blocks, 8, true};
    return use;
  }

  NumberFormat FormatOfFloats(const Node& node, DataType type) const {
    using enum NumberFormat;
    if (precision_ == Precision::kInt4 &&
        node.Get<int64_t>("least_bits", 4) <= 4)
      return kInt4Blocks;
    if (precision_ >= Precision::kInt8) return kInt8Blocks;
    if (precision_ == Precision::kBFloat16) return kBFloat16;
    if (type == DataType::kFloat16) return kFloat16Weights;
    return type == DataType::kBFloat16 ? kBFloat16Weights : kFloat32;
  }

  // With what to add to its levels.
  std::pair<NumberFormat, int> FormatOfLevels(const WeightUse& use) const {
    using enum NumberFormat;
    const bool in_int8 = use.rounds_rows || precision_ >= Precision::kInt8;
    if (const std::optional<int> offset = use.matrix.NibbleOffset())
      return {in_int8 ? kInt4Blocks : kInt4Weights, *offset};
    return {in_int8 ? kInt8Blocks : kInt8Weights,
            use.matrix.values.tensor->type() == DataType::kInt8 ? 128 : 0};
  }

  // Tied embeddings are held once, even if the file holds them twice.
  ValueId Intern(Tensor panels) {
    for (const ValueId earlier : panels_) {
      if (graph_.constant(earlier)->values<uint8_t>() ==
          panels.values<uint8_t>())
        return earlier;
    }
    packed_bytes_ += panels.size();
    return panels_.emplace_back(graph_.AddConstant(std::move(panels)));
  }

  absl::StatusOr<ValueId> PanelsOf(const WeightUse& use, NumberFormat format,
                                   int offset) {
    const std::pair key(use.source, format);
    if (packed_sources_.contains(key)) return packed_sources_.at(key);
    INLAY_ASSIGN_OR_RETURN(Tensor packed,
                           use.matrix.Pack(FindGemmKernel(format), offset));
    const ValueId panels = Intern(std::move(packed));
    if (use.source != kNoValue) packed_sources_[key] = panels;
    return panels;
  }

  absl::Status Replace(const Node& node, const WeightUse& use) {
    const WeightMatrix& matrix = use.matrix;
    const auto [format, offset] =
        matrix.is_quantized()
            ? FormatOfLevels(use)
            : std::pair(FormatOfFloats(node, matrix.values.tensor->type()), 0);
    const Attributes attributes = {{"columns", matrix.columns},
                                   {"depth", matrix.depth},
                                   {"format", static_cast<int64_t>(format)}};
    INLAY_ASSIGN_OR_RETURN(const ValueId panels, PanelsOf(use, format, offset));
    Expansion parts(graph_, node);
    ValueId result =
        use.gathers
            ? parts.Add(kPackedEmbedding, {panels, use.other}, attributes)
            : parts.Add(kPackedLinear, {use.other, panels}, attributes);
    if (use.bias != kNoValue) result = parts.Add("Add", {result, use.bias});
    if (IsHalf(use.gathered_type)) {
      const bool is_brain = use.gathered_type == DataType::kBFloat16;
      result = parts.Add("Cast", {result},
                         {{"to", is_brain ? kBFloat16Code : kFloat16Code}});
    }
    parts.AddTo({node.output(0)}, "Identity", {result});
    for (const ValueId kept : {use.other, use.bias}) {
      if (kept != kNoValue) ++uses_[kept];
    }
    return absl::OkStatus();
  }

  // Freeing as we go keeps a model from being in memory twice.
  void Release(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || --uses_[input] > 0) continue;
      graph_.values[input].constant.reset();
      if (dequantized_.contains(input)) Release(*dequantized_[input]);
    }
  }

  Graph& graph_;
  const Precision precision_;
  const int64_t memory_limit_;
  int64_t packed_bytes_ = 0;
  std::vector<int> uses_;
  const bool packs_products_;  // Of plain floats.
  std::map<ValueId, const Node*> dequantized_;
  std::vector<ValueId> panels_;
  std::map<std::pair<ValueId, NumberFormat>, ValueId> packed_sources_;
};

}  // namespace

absl::Status PackWeights(Graph& graph, Precision precision,
                         int64_t memory_limit) {
  return WeightPacking(graph, precision, memory_limit).Run();
}

}  // namespace inlay
