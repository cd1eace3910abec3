// ONNX Runtime's GroupQueryAttention, for a client that passes the past itself.
// A model that generates has inlay.CachedAttention in its place.
#include <algorithm>

#include "engine/graph/decoder_nodes.h"
#include "engine/ops/attention.h"
#include "engine/ops/indexing.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

// `length` tokens: those of the past that come before each row's start, then
// the recent ones, and then zeros.
Value WithPast(Op& op, const Value& past, const Value& recent,
               const Value& starts, int64_t length) {
  const auto run = [shape = recent.shape, length,
                    room = past.shape[2]](const Buffers& io) {
    const int64_t size = shape[3];
    const absl::Span<const int64_t> firsts(io.in<int64_t>(2), shape[0]);
    for (const int64_t first : firsts) {
      if (first < 0 || first > std::min(room, length - shape[2]))
        return Invalid("seqlens_k does not fit the past and the total length");
    }
    io.ForEach(shape[0] * shape[1], length * size, [&](int64_t head) {
      float* begin = io.out<float>() + head * length * size;
      float* next = std::copy_n(io.in<float>(0) + head * room * size,
                                firsts[head / shape[1]] * size, begin);
      next = std::copy_n(io.in<float>(1) + head * shape[2] * size,
                         shape[2] * size, next);
      std::fill(next, begin + length * size, 0.0F);
    });
    return absl::OkStatus();
  };
  Shape shape = recent.shape;
  shape[2] = length;
  return op.Call({"appending to the past", run}, {past, recent, starts},
                 recent.type, shape);
}

// With their heads split.
absl::StatusOr<std::vector<Value>> GroupedOperands(Op& op) {
  const int64_t heads = op.Int("num_heads");
  const int64_t kv_heads = op.Int("kv_num_heads");
  if (op.input(0).type != DataType::kFloat32 || op.input(0).size() == 0 ||
      std::min(heads, kv_heads) < 1)
    return Invalid("expected some heads of floats");
  if (!op.has_input(1)) {
    INLAY_ASSIGN_OR_RETURN(
        const Value all,
        SplitHeads(op, op.input(0),
                   AddSizes(heads, MultiplySizes(2, kv_heads))));
    return std::vector{Slice(op, all, 1, {0, heads}),
                       Slice(op, all, 1, {heads, kv_heads}),
                       Slice(op, all, 1, {heads + kv_heads, kv_heads})};
  }
  std::vector<Value> qkv(3);
  for (size_t i = 0; i < qkv.size(); ++i) {
    INLAY_RETURN_IF_ERROR(ExpectSameType(op.input(i), op.input(0)));
    INLAY_ASSIGN_OR_RETURN(
        qkv[i], SplitHeads(op, op.input(i), i == 0 ? heads : kv_heads));
    const Shape& q = qkv[0].shape;
    INLAY_RETURN_IF_ERROR(ExpectShape(
        qkv[i], {q[0], qkv[i].shape[1], q[2], q[3]}, "keys and values"));
  }
  return qkv;
}

absl::Status RotateFrom(Op& op, const Value& starts, absl::Span<Value> heads) {
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(7), 2, "cos_cache"));
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(8), 2, "sin_cache"));
  const Value positions =
      op.Map(MapOp::kAdd, {Reshape(op, starts, {starts.size(), 1}),
                           Positions(op, heads[0].shape[2])});
  const Value cosines = Take(op, op.input(7), 0, positions);
  const Value sines = Take(op, op.input(8), 0, positions);
  for (Value& x : heads) {
    INLAY_ASSIGN_OR_RETURN(
        x, Rotated(op, x, 2 * op.input(7).shape[1],
                   op.Int("rotary_interleaved") != 0, cosines, sines));
  }
  return op.status();
}

absl::Status GroupQueryAttention(Op& op) {
  for (size_t i = 9; i < op.inputs().size(); ++i) {
    if (op.has_input(i))
      return Unsupported("its inputs after sin_cache are not supported");
  }
  if (op.Int("smooth_softmax") > 0)
    return Unsupported("smooth_softmax is not supported");
  INLAY_ASSIGN_OR_RETURN(std::vector<Value> qkv, GroupedOperands(op));
  const int64_t batch = qkv[0].shape[0];
  const int64_t tokens = qkv[0].shape[2];
  INLAY_ASSIGN_OR_RETURN(const int64_t total, op.OneInt(6));
  if (total < tokens || op.input(5).size() != batch)
    return Invalid("seqlens_k or the total length does not fit the queries");
  // A first prompt may be padded on the right.
  const Value starts =
      total == tokens
          ? Fill(op, DataType::kInt64, {batch}, 0)
          : op.With(MapOp::kSub, Reshape(op, Indices(op, 5), {batch}),
                    static_cast<double>(tokens - 1));
  if (op.Int("do_rotary") != 0)
    INLAY_RETURN_IF_ERROR(RotateFrom(op, starts, absl::MakeSpan(qkv).first(2)));
  for (size_t i = 1; i < qkv.size(); ++i) {
    const Value past =
        op.has_input(2 + i) ? op.input(2 + i) : Slice(op, qkv[i], 2, {0, 0});
    INLAY_RETURN_IF_ERROR(CheckJoin({qkv[i], past}, 2));
    INLAY_RETURN_IF_ERROR(ExpectSameType(past, qkv[i]));
    qkv[i] = WithPast(op, past, qkv[i], starts, std::max(total, past.shape[2]));
    INLAY_RETURN_IF_ERROR(op.SetOutput(qkv[i], i));
  }
  INLAY_RETURN_IF_ERROR(op.status());
  const int64_t window = op.Int("local_window_size", -1);
  ScoreBias bias(op, qkv[0], qkv[1]);
  bias.AllowNear(Reshape(op, starts, {batch, 1, 1, 1}),
                 window > 0 ? static_cast<double>(window - 1) : kInfinity, 0,
                 -kInfinity);
  INLAY_ASSIGN_OR_RETURN(const Attended parts,
                         Attend(op, qkv[0], qkv[1], qkv[2], bias,
                                op.Float("scale", 0), op.Float("softcap", 0)));
  return op.SetOutput(JoinHeads(op, parts.output));
}

constexpr OpDef kGroupQueryOps[] = {
    {kGroupQueryAttention, "x|xxxxXvxxxxx",
     "do_rotary:int kv_num_heads:int! local_window_size:int num_heads:int! "
     "rotary_interleaved:int scale:float smooth_softmax:int softcap:float",
     Wide<GroupQueryAttention>, 3},
};

}  // namespace

absl::Span<const OpDef> GroupQueryOps() { return kGroupQueryOps; }

}  // namespace inlay
