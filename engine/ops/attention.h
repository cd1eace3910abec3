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

  // Each key's position, and how far that is after each query's, as int64.
  Value Keys() const;
  Value Lead(const Value& first_query) const;

  const Shape& shape() const { return shape_; }
  const std::optional<Value>& sum() const { return sum_; }

 private:
  Op& op_;
  DataType type_;
  Shape shape_;
  std::optional<Value> sum_;
};

// Each stage, with the heads split.
struct Attended {
  Value products;
  Value capped;
  Value biased;
  Value chances;
  Value output;
};

// The keys and values may have fewer heads than the queries. A `scale` of 0 is
// one over the root of a head's size, and a `cap` of 0 is none.
absl::StatusOr<Attended> Attend(Op& op, const Value& q, const Value& k,
                                const Value& v, const ScoreBias& bias,
                                double scale, double cap = 0);

// Turns pairs of the first elements of each head of the node's first input, by
// angles that are [batch, tokens, pairs].
absl::Status SetRotated(Op& op, int64_t heads, const Value& cosines,
                        const Value& sines);

}  // namespace inlay

#endif  // ENGINE_OPS_ATTENTION_H_
