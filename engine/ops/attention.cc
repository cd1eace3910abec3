#include "engine/ops/attention.h"

#include <cmath>

#include "engine/ops/indexing.h"
#include "engine/ops/product.h"
#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

using enum MapOp;

// A mask may stop short of the last keys, which it then leaves out.
absl::Status AddMask(Op& op, const Value& mask, ScoreBias& bias) {
  if (mask.rank() == 0) return Invalid("the mask has no axes");
  const bool logical = mask.type == DataType::kBool;
  Ints after(mask.rank());
  after.back() = std::max<int64_t>(bias.shape()[3] - mask.shape.back(), 0);
  const Value whole = PadWith(op, mask, Ints(mask.rank()), after,
                              op.Scalar(mask.type, logical ? 0 : -kInfinity));
  if (logical) {
    bias.Allow(whole, -kInfinity);
  } else {
    bias.Add(whole);
  }
  return absl::OkStatus();
}

absl::Status AddPositionMasks(Op& op, int64_t past, ScoreBias& bias) {
  Value first_query = op.Scalar(DataType::kInt64, static_cast<double>(past));
  if (op.has_input(6)) {
    if (op.has_input(4))
      return Invalid("nonpad_kv_seqlen cannot go with past_key");
    INLAY_RETURN_IF_ERROR(
        ExpectShape(op.input(6), {bias.shape()[0]}, "nonpad_kv_seqlen"));
    const Value lengths =
        Reshape(op, Indices(op, 6), {bias.shape()[0], 1, 1, 1});
    bias.Allow(op.Map(kLess, {bias.Keys(), lengths}), -kInfinity);
    first_query = op.With(kSub, lengths, static_cast<double>(bias.shape()[2]));
  }
  const auto left = static_cast<double>(op.Int("left_window_size", -1));
  const auto right = static_cast<double>(
      op.Int("is_causal") != 0 ? 0 : op.Int("right_window_size", -1));
  if (left < 0 && right < 0) return absl::OkStatus();
  bias.AllowNear(first_query, left < 0 ? kInfinity : left,
                 right < 0 ? kInfinity : right, -kInfinity);
  return absl::OkStatus();
}

// Softmax is in float32 at least, whatever the softmax_precision.
absl::Status Attention(Op& op) {
  const DataType types[] = {op.input(0).type, op.input(1).type,
                            op.input(2).type};
  if (op.Float("scale", 1) == 0) return Invalid("the scale is 0");
  const bool joined = op.input(0).rank() == 3;
  Value qkv[3];
  for (size_t i = 0; i < 3; ++i) {
    INLAY_RETURN_IF_ERROR(
        ExpectRank(op.input(i), joined ? 3 : 4, "Q, K and V"));
    INLAY_ASSIGN_OR_RETURN(
        qkv[i],
        joined ? SplitHeads(op, op.input(i),
                            op.Int(i == 0 ? "q_num_heads" : "kv_num_heads"))
               : op.input(i));
    if (i > 0 && (op.has_input(4) || op.has_input(5))) {
      INLAY_ASSIGN_OR_RETURN(qkv[i], AfterPast(op, op.input(3 + i), qkv[i]));
    }
    if (i > 0) INLAY_RETURN_IF_ERROR(op.SetOutput(qkv[i], i));
    qkv[i] = op.Cast(qkv[i], IsHalf(types[0]) ? DataType::kFloat32 : types[0]);
  }
  const auto& [q, k, v] = qkv;
  ScoreBias bias(op, q, k);
  if (op.has_input(3)) INLAY_RETURN_IF_ERROR(AddMask(op, op.input(3), bias));
  INLAY_RETURN_IF_ERROR(
      AddPositionMasks(op, op.has_input(4) ? op.input(4).shape[2] : 0, bias));
  INLAY_ASSIGN_OR_RETURN(
      Attended parts,
      Attend(op, q, k, v, bias, op.Float("scale", 0), op.Float("softcap", 0)));

  // A query that may attend to nothing gives zeros. Causality alone leaves none
  // such.
  if (op.has_input(3) || op.has_input(6) ||
      op.Int("left_window_size", -1) >= 0) {
    const Value blind = bias.Blind();
    const Value zero = op.Scalar(q.type, 0);
    parts.output = op.Select(blind, zero, parts.output);
    // Another reader of the probabilities would keep them from being fused.
    if (op.has_output(3))
      parts.probabilities = op.Select(blind, zero, parts.probabilities);
  }
  const int64_t mode = op.Int("qk_matmul_output_mode");
  if (mode < 0 || mode > 3)
    return Invalid("expected a qk_matmul_output_mode from 0 to 3, got ", mode);
  const Value* const shown[] = {&parts.products, &parts.capped, &parts.biased,
                                &parts.probabilities};
  if (op.has_output(3))
    INLAY_RETURN_IF_ERROR(op.SetOutput(op.Cast(*shown[mode], types[0]), 3));
  return op.SetOutput(
      op.Cast(joined ? JoinHeads(op, parts.output) : parts.output, types[0]));
}

absl::Status RotaryEmbedding(Op& op) {
  if (!op.has_input(3))
    return SetRotated(op, op.Int("num_heads"), op.input(1), op.input(2));
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(1), 2, "cos_cache"));
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(2), 2, "sin_cache"));
  const Value positions = Indices(op, 3);
  return SetRotated(op, op.Int("num_heads"),
                    Take(op, op.input(1), 0, positions),
                    Take(op, op.input(2), 0, positions));
}

constexpr OpDef kAttentionOps[] = {
    {"Attention", "xxx|xxxx",
     "is_causal:int kv_num_heads:int left_window_size:int q_num_heads:int "
     "qk_matmul_output_mode:int right_window_size:int scale:float "
     "softcap:float softmax_precision:int",
     Attention, 4},
    {"RotaryEmbedding", "xxx|x",
     "interleaved:int num_heads:int rotary_embedding_dim:int",
     Wide<RotaryEmbedding>},
};

}  // namespace

absl::StatusOr<Value> SplitHeads(Op& op, const Value& x, int64_t heads) {
  INLAY_RETURN_IF_ERROR(op.status());
  if (x.rank() != 3 || heads < 1 || x.shape[2] % heads != 0) {
    return Invalid("cannot split ", ShapeString(x.shape), " into ", heads,
                   " heads");
  }
  return MoveAxis(
      op, Reshape(op, x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}),
      2, 1);
}

Value JoinHeads(Op& op, const Value& x) {
  return Reshape(op, MoveAxis(op, x, 1, 2),
                 {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

absl::StatusOr<Value> AfterPast(Op& op, const Value& past,
                                const Value& recent) {
  Shape expected = recent.shape;
  if (past.rank() == 4) expected[2] = past.shape[2];
  INLAY_RETURN_IF_ERROR(ExpectShape(past, expected, "a past"));
  INLAY_RETURN_IF_ERROR(ExpectSameType(past, recent));
  return Concat(op, {past, recent}, 2);
}

void ScoreBias::Add(const Value& term) {
  const absl::StatusOr<Shape> joint = BroadcastShapes(term.shape, shape_);
  if (!joint.ok() || *joint != shape_) {
    op_.Fail(Invalid("a mask or bias of shape ", ShapeString(term.shape),
                     " does not fit scores of shape ", ShapeString(shape_)));
  }
  const Value real = op_.Cast(term, type_);
  sum_ = sum_ ? op_.Map(kAdd, {*sum_, real}) : real;
}

void ScoreBias::Allow(const Value& allowed, double otherwise) {
  Add(op_.Select(allowed, op_.Scalar(type_, 0), op_.Scalar(type_, otherwise)));
}

Value ScoreBias::Keys() const { return Positions(op_, shape_[3]); }

void ScoreBias::AllowNear(const Value& first_query, double before, double after,
                          double otherwise) {
  const int64_t queries = shape_[2];
  if (queries == 0 || shape_[3] == 0) return Add(Fill(op_, type_, {1}, 0));
  const Value last_query =
      op_.With(kAdd, Reshape(op_, first_query, {first_query.size(), 1}),
               static_cast<double>(queries - 1));
  const Value distance =
      op_.Map(kSub, {Positions(op_, queries + shape_[3] - 1), last_query});
  by_distance_ = op_.Select(
      op_.Map(kEqual, {distance, op_.Clamp(distance, -before, after)}),
      op_.Scalar(type_, 0), op_.Scalar(type_, otherwise));
}

Value ScoreBias::Spread(const Value& by_distance) const {
  const int64_t batch = by_distance.shape[0];
  const Shape shape = {batch, 1, shape_[2], shape_[3]};
  if (by_distance.size() == 0) return op_.Empty(type_, shape);
  return op_.Repeat({by_distance, View(shape_[2] - 1, shape,
                                       {by_distance.shape[1], 0, -1, 1})},
                    shape);
}

Value ScoreBias::AddTo(Value scores) const {
  if (sum_) scores = op_.Map(kAdd, {scores, *sum_});
  if (by_distance_) scores = op_.Map(kAdd, {scores, Spread(*by_distance_)});
  return scores;
}

Value ScoreBias::Blind() const {
  const bool by_key = !sum_ || sum_->rank() < 2 || sum_->shape.end()[-2] == 1;
  if (!by_distance_ || !by_key) {
    const Value all =
        by_distance_ ? op_.Map(kAdd, {*sum_, Spread(*by_distance_)}) : *sum_;
    return op_.With(kEqual,
                    ReduceAxes(op_, ReduceOp::kMax, all, {all.rank() - 1}),
                    -kInfinity);
  }
  // A product counts the keys that both terms allow, with no matrix stored.
  const auto allowed = [&](const Value& term) {
    return op_.Select(op_.With(kEqual, term, -kInfinity), op_.Scalar(type_, 0),
                      op_.Scalar(type_, 1));
  };
  const Value keys =
      allowed(op_.Map(kAdd, {sum_.value_or(op_.Scalar(type_, 0)),
                             Fill(op_, type_, {1, 1, 1, shape_[3]}, 0)}));
  return op_.With(
      kEqual,
      Multiply(op_, Spread(allowed(*by_distance_)), Transposed(op_, keys)), 0);
}

absl::StatusOr<Attended> Attend(Op& op, const Value& q, const Value& k,
                                const Value& v, const ScoreBias& bias,
                                double scale, double cap) {
  INLAY_RETURN_IF_ERROR(op.status());
  const int64_t batch = q.shape[0];
  const int64_t groups = k.shape[1];
  const int64_t keys = k.shape[2];
  if (groups == 0 || q.shape[1] % groups != 0) {
    return Invalid(q.shape[1], " heads of queries cannot share ", groups,
                   " of keys");
  }
  INLAY_RETURN_IF_ERROR(
      ExpectShape(k, {batch, groups, keys, q.shape[3]}, "keys"));
  INLAY_RETURN_IF_ERROR(
      ExpectShape(v, {batch, groups, keys, v.shape[3]}, "values"));
  // Heads that share keys are only more rows. A bias cannot be read through
  // those without a copy as large as the scores, so where that is large, each
  // head has its own view of the keys.
  constexpr int64_t kFewQueries = 16;
  const int64_t each = q.shape[1] / groups;
  const int64_t views = bias.empty() || q.shape[2] <= kFewQueries
                            ? 1
                            : std::max<int64_t>(each, 1);
  const auto times = [&](const Value& x, const Value& shared) {
    const int64_t depth = shared.shape[2];
    const int64_t columns = shared.shape[3];
    const Value rows = Reshape(
        op, x, {batch, groups, views, each / views * q.shape[2], depth});
    const Value matrices =
        Expand(op, Reshape(op, shared, {batch, groups, 1, depth, columns}),
               {batch, groups, views, depth, columns});
    return Reshape(op, Multiply(op, rows, matrices),
                   {batch, q.shape[1], q.shape[2], columns});
  };
  Attended parts;
  parts.products = op.With(kMul, times(q, Transposed(op, k)),
                           scale != 0 ? scale : 1 / std::sqrt(q.shape[3]));
  parts.capped =
      cap > 0
          ? op.With(kMul, op.Map(kTanh, {op.With(kDiv, parts.products, cap)}),
                    cap)
          : parts.products;
  parts.biased = bias.AddTo(parts.capped);
  parts.probabilities = op.Normalize(NormalizeOp::kSoftmax, parts.biased, keys);
  parts.output = times(parts.probabilities, v);
  return parts;
}

absl::Status SetRotated(Op& op, int64_t heads, const Value& cosines,
                        const Value& sines) {
  const bool joined = op.input(0).rank() != 4;
  INLAY_ASSIGN_OR_RETURN(
      const Value x, joined ? SplitHeads(op, op.input(0), heads) : op.input(0));
  const int64_t given = op.Int("rotary_embedding_dim");
  INLAY_ASSIGN_OR_RETURN(const Value result,
                         Rotated(op, x, given != 0 ? given : x.shape[3],
                                 op.Int("interleaved") != 0, cosines, sines));
  return op.SetOutput(joined ? JoinHeads(op, result) : result);
}

absl::StatusOr<Value> Rotated(Op& op, const Value& x, int64_t rotated,
                              bool interleaved, const Value& cosines,
                              const Value& sines) {
  if (rotated < 0 || rotated > x.shape[3] || rotated % 2 != 0) {
    return Invalid("cannot rotate ", rotated, " elements of a head of ",
                   x.shape[3], " in pairs");
  }
  const int64_t pairs = rotated / 2;
  const int64_t batch =
      cosines.rank() > 0 && cosines.shape[0] == 1 ? 1 : x.shape[0];
  INLAY_RETURN_IF_ERROR(
      ExpectShape(cosines, {batch, x.shape[2], pairs}, "cosines"));
  INLAY_RETURN_IF_ERROR(ExpectShape(sines, cosines.shape, "sines"));
  const Value real = Slice(op, x, 3, {0, pairs, interleaved ? 2 : 1});
  const Value imaginary =
      Slice(op, x, 3, {interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1});
  const auto by = [&](const Value& part, const Value& factors) {
    return op.Map(kMul,
                  {part, Reshape(op, factors, {batch, 1, x.shape[2], pairs})});
  };
  Shape part = real.shape;
  part.insert(part.end() - (interleaved ? 0 : 1), 1);
  const Value both = Concat(
      op,
      {Reshape(op, op.Map(kSub, {by(real, cosines), by(imaginary, sines)}),
               part),
       Reshape(op, op.Map(kAdd, {by(real, sines), by(imaginary, cosines)}),
               part)},
      interleaved ? 4 : 3);
  return Concat(
      op,
      {Reshape(op, both, {x.shape[0], x.shape[1], x.shape[2], rotated}),
       Slice(op, x, 3, {rotated, x.shape[3] - rotated})},
      3);
}

absl::Span<const OpDef> AttentionOps() { return kAttentionOps; }

}  // namespace inlay
