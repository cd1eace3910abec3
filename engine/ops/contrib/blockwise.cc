// ONNX Runtime's operators on weights that are quantised by blocks, as they are
// defined. Usually rewrite/pack_weights.cc has replaced them; if not, the
// weights are widened on each run.
#include <bit>

#include "engine/graph/decoder_nodes.h"
#include "engine/ops/convolution.h"
#include "engine/ops/indexing.h"
#include "engine/ops/product.h"
#include "engine/ops/registry.h"
#include "engine/tensor/levels.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// As float32 [rows, count]. Each row of `packed` is whole bytes, low bits
// first.
Value UnpackLevels(Op& op, const Value& packed, int64_t rows, int64_t count,
                   int64_t bits) {
  const bool is_plain = packed.type != DataType::kUint8;
  const int64_t length = is_plain ? count : CeilDiv(count * bits, 8);
  if (packed.size() != MultiplySizes(rows, length)) {
    op.Fail(Invalid("expected ", rows, " rows of ", length, ", got shape ",
                    ShapeString(packed.shape)));
    return op.Empty(DataType::kFloat32, {0, 0});
  }
  if (is_plain)
    return op.Cast(Reshape(op, packed, {rows, count}), DataType::kFloat32);
  const auto run = [=](const Buffers& io) {
    io.ForEach(rows, count, [&](int64_t row) {
      WidenLevels(io.in<uint8_t>(0) + row * length, bits,
                  absl::MakeSpan(io.out<float>() + row * count, count));
    });
    return absl::OkStatus();
  };
  return op.Call({"unpacking", run}, {packed}, DataType::kFloat32,
                 {rows, count});
}

struct Blockwise {
  int64_t bits;
  int64_t block;
};

absl::StatusOr<Blockwise> ReadBlockwise(const Op& op, const Value& data) {
  constexpr int64_t kMostBlock = 1 << 20;
  const Blockwise blockwise = {op.Int("bits", 4), op.Int("block_size", 128)};
  if (blockwise.bits != 2 && blockwise.bits != 4 && blockwise.bits != 8)
    return Unsupported("expected 2, 4 or 8 bits, got ", blockwise.bits);
  if (blockwise.block < 16 || blockwise.block > kMostBlock ||
      !std::has_single_bit(static_cast<uint64_t>(blockwise.block)))
    return Invalid("expected a block_size that is a power of two from 16, got ",
                   blockwise.block);
  if (!Is8Bit(data.type))
    return Invalid("expected quantised weights, got ", TypeName(data.type));
  return blockwise;
}

// As float32 [rows, count]. `zeros` may be null.
Value DequantizeBlocks(Op& op, Blockwise blockwise, const Value& data,
                       const Value& scales, const Value* zeros, int64_t rows,
                       int64_t count) {
  const int64_t blocks = CeilDiv(count, blockwise.block);
  if (!IsFloat(scales.type)) op.Fail(Invalid("expected scales of floats"));
  const auto spread = [&](const Value& packed) {
    const Value by_block =
        UnpackLevels(op, packed, rows, blocks, blockwise.bits);
    if (!op.ok()) return by_block;
    const View view(0, {rows * blocks, blockwise.block}, {1, 0});
    return Slice(
        op, op.Rearrange({by_block, view}, {rows, blocks * blockwise.block}), 1,
        {0, count});
  };
  const Value levels = UnpackLevels(op, data, rows, count, blockwise.bits);
  const Value zero =
      zeros != nullptr ? spread(*zeros)
                       : op.Scalar(levels.type, data.type == DataType::kUint8
                                                    ? 1 << (blockwise.bits - 1)
                                                    : 0);
  return op.Map(MapOp::kMul,
                {op.Map(MapOp::kSub, {levels, zero}), spread(scales)});
}

absl::Status MatMulNBits(Op& op) {
  if (op.has_input(4) || op.Int("weight_prepacked") != 0)
    return Unsupported("g_idx and weight_prepacked are not supported");
  INLAY_ASSIGN_OR_RETURN(const Blockwise blockwise,
                         ReadBlockwise(op, op.input(1)));
  const int64_t depth = op.Int("K");
  const int64_t columns = op.Int("N");
  if (depth < 1 || columns < 1 ||
      MultiplySizes(depth, columns) > op.input(1).size() * 8 / blockwise.bits)
    return Invalid("K and N do not fit the weights' shape, ",
                   ShapeString(op.input(1).shape));
  const Value weights =
      DequantizeBlocks(op, blockwise, op.input(1), op.input(2),
                       op.has_input(3) ? &op.input(3) : nullptr, columns,
                       RoundUp(depth, blockwise.block));
  INLAY_RETURN_IF_ERROR(op.status());
  return op.SetOutput(WithBias(
      op,
      Multiply(op, op.input(0),
               Transposed(op, Slice(op, weights, 1, {0, depth}), true)),
      5));
}

// The reader has widened 4-bit element types to int8.
absl::Status GatherBlockQuantized(Op& op) {
  const Value& data = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Blockwise blockwise, ReadBlockwise(op, data));
  INLAY_ASSIGN_OR_RETURN(const int gather_axis,
                         ResolveAxis(op.Int("gather_axis"), data.rank()));
  INLAY_ASSIGN_OR_RETURN(const int quantize_axis,
                         ResolveAxis(op.Int("quantize_axis", 1), data.rank()));
  if (gather_axis != 0 || quantize_axis == 0 ||
      quantize_axis != data.rank() - 1)
    return Unsupported(
        "it gathers only along the first axis, with blocks along the last");
  for (size_t i = 2; op.has_input(i); ++i)
    INLAY_RETURN_IF_ERROR(ExpectRank(op.input(i), data.rank(), "scales"));
  const Value indices = Indices(op, 1);
  const auto taken = [&](size_t i) {
    return Take(op, op.input(i), 0, indices);
  };
  const Value levels = taken(0);
  const Value zeros = op.has_input(3) ? taken(3) : Value();
  INLAY_RETURN_IF_ERROR(op.status());
  Shape shape = levels.shape;
  if (data.type == DataType::kUint8) shape.back() *= 8 / blockwise.bits;
  if (!op.Admit(DataType::kFloat32, shape))
    return op.SetOutput(op.Empty(op.input(2).type, shape));
  const Value rows = DequantizeBlocks(
      op, blockwise, levels, taken(2), op.has_input(3) ? &zeros : nullptr,
      ElementCount(shape) / shape.back(), shape.back());
  INLAY_RETURN_IF_ERROR(op.status());
  return op.SetOutput(op.Cast(Reshape(op, rows, shape), op.input(2).type));
}

constexpr OpDef kBlockwiseOps[] = {
    {kGatherBlockQuantized, "xxx|x",
     "bits:int block_size:int gather_axis:int quantize_axis:int",
     GatherBlockQuantized},
    {kMatMulNBits, "xxx|xxx",
     "K:int! N:int! accuracy_level:int bits:int block_size:int! "
     "weight_prepacked:int",
     Wide<MatMulNBits>},
};

}  // namespace

absl::Span<const OpDef> BlockwiseOps() { return kBlockwiseOps; }

}  // namespace inlay
