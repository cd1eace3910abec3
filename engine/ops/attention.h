// Attention, for the operators that are built on it.
#ifndef ENGINE_OPS_ATTENTION_H_
#define ENGINE_OPS_ATTENTION_H_

#include <optional>

#include "engine/ops/op.h"

namespace inlay {

// Between [batch, tokens, heads * size] and [batch, heads, tokens, size].
absl::StatusOr<Value> SplitHeads(Op& op, const Value& x, int64_t heads);
Value JoinHeads(Op& op, const Value& x);

// `recent` after `past`, along the tokens. Both have their heads split.
absl::StatusOr<Value> AfterPast(Op& op, const Value& past, const Value& recent);

// What attention adds to its [batch, heads, queries, keys] scores.
class ScoreBias {
 public:
  ScoreBias(Op& op, const Value& q, const Value& k)
      : op_(op),
        type_(q.type),
        shape_{q.shape[0], q.shape[1], q.shape[2], k.shape[2]} {}

  // Both take anything that broadcasts to the scores.
  void Add(const Value& term);
  void Allow(const Value& allowed, double otherwise);

  // Allows each query the keys from `before` its own position to `after` it.
  // `first_query` is an int64: one value, or [batch, 1, 1, 1]. Call it once.
  void AllowNear(const Value& first_query, double before, double after,
                 double otherwise);

  // Each key's position, as int64.
  Value Keys() const;

  const Shape& shape() const { return shape_; }
  bool empty() const { return !sum_ && !by_distance_; }
  Value AddTo(Value scores) const;
  // Whether each query has minus infinity for every key. It is not empty.
  Value Blind() const;

 private:
  // As [batch, 1, queries, keys], from a value for each distance. It is a view
  // whose rows overlap, so its memory is not their product.
  Value Spread(const Value& by_distance) const;

  Op& op_;
  DataType type_;
  Shape shape_;
  std::optional<Value> sum_;
  // [batch or 1, queries + keys - 1], from the last query's term for key 0.
  std::optional<Value> by_distance_;
};

// Each intermediate result, with the heads split.
struct Attended {
  Value products;
  Value capped;
  Value biased;
  Value probabilities;
  Value output;
};

// The keys and values may have fewer heads than the queries. A `scale` of 0 is
// one over the root of a head's size, and a `cap` of 0 is none.
absl::StatusOr<Attended> Attend(Op& op, const Value& q, const Value& k,
                                const Value& v, const ScoreBias& bias,
                                double scale, double cap = 0);

// Rotates pairs of the first elements of each head of the node's first input,
// by angles that are [batch, tokens, pairs].
absl::Status SetRotated(Op& op, int64_t heads, const Value& cosines,
                        const Value& sines);
// Likewise the first `rotated` elements of `x`, whose heads are split.
absl::StatusOr<Value> Rotated(Op& op, const Value& x, int64_t rotated,
                              bool interleaved, const Value& cosines,
                              const Value& sines);

}  // namespace inlay

#endif  // ENGINE_OPS_ATTENTION_H_
