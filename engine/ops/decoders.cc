// The operators of graph/decoder_nodes.h.
#include <algorithm>

#include "engine/graph/decoder_nodes.h"
#include "engine/kernels/cached_attention.h"
#include "engine/kernels/target.h"
#include "engine/ops/indexing.h"
#include "engine/ops/product.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

absl::Status LinearOp(Op& op) {
  return op.SetOutput(
      Multiply(op, op.input(0), Transposed(op, op.input(1), true)));
}

absl::Status EmbeddingOp(Op& op) {
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(0), 2, "a table"));
  return op.SetOutput(op.Widened(Take(op, op.input(0), 0, Indices(op, 1))));
}

// The product that `panels` are packed for.
absl::StatusOr<MatMulStep> PackedStep(const Op& op, const Value& panels) {
  constexpr int64_t kMostSide = int64_t{1} << 28;
  const int64_t depth = op.Int("depth");
  const int64_t columns = op.Int("columns");
  for (const GemmKernel* kernel : GemmKernels()) {
    if (static_cast<int>(kernel->format) == op.Int("format") &&
        kernel->pack_b->read_column != nullptr &&
        panels.type == DataType::kUint8 && std::min(depth, columns) > 0 &&
        std::max(depth, columns) <= kMostSide &&
        panels.size() == kernel->PackedBytes(depth, columns)) {
      return MatMulStep{.batch = 1,
                        .depth = depth,
                        .columns = columns,
                        .format = kernel->format,
                        .has_panels = true};
    }
  }
  return Invalid("its weights are not packed as it says");
}

absl::Status PackedLinear(Op& op) {
  const Value& x = op.input(0);
  const Value& panels = op.input(1);
  INLAY_ASSIGN_OR_RETURN(const MatMulStep step, PackedStep(op, panels));
  if (x.type != DataType::kFloat32 || x.rank() == 0 ||
      x.shape.back() != step.depth) {
    return Invalid("expected rows of ", step.depth, " floats, got ",
                   TypeName(x.type), " ", ShapeString(x.shape));
  }
  Shape shape = x.shape;
  shape.back() = step.columns;
  return op.SetOutput(op.MatMul(step, {x, View::Dense(x.size())},
                                {panels, View::Dense(panels.size())},
                                std::move(shape)));
}

absl::Status PackedEmbedding(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const MatMulStep step, PackedStep(op, op.input(0)));
  const Value indices = Indices(op, 1);
  const auto run = [&kernel = FindGemmKernel(step.format), depth = step.depth,
                    columns = step.columns,
                    count = indices.size()](const Buffers& io) {
    const absl::Span<const int64_t> all(io.in<int64_t>(1), count);
    for (const int64_t index : all) {
      if (index < -columns || index >= columns)
        return Invalid("index ", index, " is outside a length of ", columns);
    }
    constexpr int64_t kCostOfWeight = 4;  // Each is on a cache line of its own.
    io.ForEach(count, kCostOfWeight * depth, [&](int64_t i) {
      const int64_t column = (all[i] + columns) % columns;
      const int64_t first = column - column % kernel.nr;
      kernel.pack_b->read_column(
          io.in(0) + kernel.PackedBytes(depth, first),
          RoundUp(std::min<int64_t>(kernel.nr, columns - first), kernel.lanes),
          column - first, absl::MakeSpan(io.out<float>() + i * depth, depth));
    });
    return absl::OkStatus();
  };
  Shape shape = indices.shape;
  shape.push_back(step.depth);
  return op.SetOutput(op.Call({"embedding", run}, {op.input(0), indices},
                              DataType::kFloat32, std::move(shape)));
}

absl::Status CheckCachedOperands(const Op& op, int64_t heads) {
  for (const Value& x : op.inputs()) {
    INLAY_RETURN_IF_ERROR(ExpectRank(x, 3, "each input"));
    INLAY_RETURN_IF_ERROR(
        ExpectShape(x, {1, op.input(0).shape[1], x.shape[2]}, "each input"));
    if (x.type != DataType::kFloat32 || x.size() == 0)
      return Invalid("expected some floats");
  }
  const int64_t width = op.input(0).shape[2];
  const int64_t kv_width = op.input(1).shape[2];
  if (heads < 1 || width % heads != 0 || kv_width % (width / heads) != 0 ||
      width % kv_width != 0 || op.input(2).shape[2] != kv_width)
    return Invalid("its widths do not divide into ", heads, " heads");
  if (op.has_input(3) && (op.input(4).shape != op.input(3).shape ||
                          2 * op.input(3).shape[2] > width / heads))
    return Invalid("its angles do not fit its heads");
  return absl::OkStatus();
}

absl::Status CachedAttentionOp(Op& op) {
  const int64_t heads = op.Int("heads");
  INLAY_RETURN_IF_ERROR(CheckCachedOperands(op, heads));
  const Value& queries = op.input(0);
  const int64_t size = queries.shape[2] / heads;
  const auto run = [heads, size, kv_heads = op.input(1).shape[2] / size,
                    tokens = queries.shape[1], layer = op.Int("layer"),
                    window = op.Int("window"), scale = op.Float("scale", 1),
                    softcap = op.Float("softcap", 0),
                    pairs = op.has_input(3) ? op.input(3).shape[2] : 0,
                    interleaved =
                        op.Int("interleaved") != 0](const Buffers& io) {
    const KvCache* cache = io.kv_cache();
    if (cache == nullptr || layer < 0 || layer >= cache->shape.layers ||
        cache->shape.heads != kv_heads || cache->shape.head_size != size ||
        cache->length + tokens > std::ssize(cache->blocks) * kKvBlockTokens) {
      return Invalid("the run has no KV cache for layer ", layer, ", with ",
                     kv_heads, " heads of ", size);
    }
    const CachedAttention attention{
        .cache = *cache,
        .layer = layer,
        .tokens = tokens,
        .query_heads = heads,
        .window = window,
        .scale = scale,
        .softcap = softcap,
        .queries = io.in<float>(0),
        .keys = io.in<float>(1),
        .values = io.in<float>(2),
        .out = io.out<float>(),
        .pairs = pairs,
        .interleaved = interleaved,
        .cosines = pairs > 0 ? io.in<float>(3) : nullptr,
        .sines = pairs > 0 ? io.in<float>(4) : nullptr};
    // It is not repeated after a pause.
    if (!std::exchange(io.Keep<bool>(), true)) attention.Store();
    io.ForEach(attention.parts(),
               attention.multiplies_per_part() / kMultipliesPerNanosecond,
               [&](int64_t part) { attention.Attend(part); });
    return absl::OkStatus();
  };
  return op.SetOutput(op.Call({"attention over the KV cache", run}, op.inputs(),
                              queries.type, queries.shape));
}

constexpr char kPackedAttributes[] = "columns:int! depth:int! format:int!";

constexpr OpDef kDecoderOps[] = {
    {.name = kCachedAttention,
     .inputs = "xxx|xx",
     .attributes = "heads:int! interleaved:int layer:int! scale:float! "
                   "softcap:float window:int",
     .lower = Wide<CachedAttentionOp>,
     .random = true},
    {kEmbeddingLayer, "xx", "least_bits:int", EmbeddingOp},
    {kLinearLayer, "xx", "least_bits:int", Wide<LinearOp>},
    {kPackedEmbedding, "xx", kPackedAttributes, PackedEmbedding},
    {kPackedLinear, "xx", kPackedAttributes, Wide<PackedLinear>},
};

}  // namespace

absl::Span<const OpDef> DecoderOps() { return kDecoderOps; }

}  // namespace inlay
