// Data movement as views and regions. None of these copies anything by itself.
//
// The caller has checked axes and ranges; the builder checks the results'
// sizes.
#ifndef ENGINE_LOWER_MOVEMENT_H_
#define ENGINE_LOWER_MOVEMENT_H_

#include <cstdint>

#include "absl/types/span.h"
#include "engine/lower/builder.h"

namespace inlay {

// `shape` has as many elements as x.
Value Reshape(Builder& builder, const Value& x, Shape shape);

// Axis i of the result is axis order[i] of x.
Value Transpose(Builder& builder, const Value& x, IntSpan order);
Value MoveAxis(Builder& builder, const Value& x, int from, int to);

// `count` indices along one axis, from `start`, `step` apart.
struct Stretch {
  int64_t start;
  int64_t count;
  int64_t step = 1;
};
Value Slice(Builder& builder, const Value& x, int axis, Stretch stretch);

// x broadcasts to `shape`.
Value Expand(Builder& builder, const Value& x, Shape shape);
Value Fill(Builder& builder, DataType type, Shape shape, double number);

// 0, 1, ..., count - 1, as int64.
Value Positions(Builder& builder, int64_t count);

// One non-negative count for each axis.
Value Tile(Builder& builder, const Value& x, IntSpan repeats);

// The parts have one type, and shapes that differ only along `axis`.
Value Concat(Builder& builder, absl::Span<const Value> parts, int axis);

// Adds `before` and `after`, which are not negative, to each axis. `fill` is
// one element. With a `reason`, the result is stored, in row-major order.
Value PadWith(Builder& builder, const Value& x, IntSpan before, IntSpan after,
              const Value& fill, const char* reason = nullptr);

enum class PadMode : uint8_t { kEdge, kReflect, kWrap };
// Pads one axis, which is not empty, from x itself, by any amounts.
Value PadFromSelf(Builder& builder, const Value& x, int axis, int64_t before,
                  int64_t after, PadMode mode);

// x, copied for `reason` unless it already lies in contiguous runs of `run`.
Value InRuns(Builder& builder, const Value& x, int64_t run, const char* reason);

// a + b and a * b for sizes from a file. Overflow gives a size past every
// limit.
int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);

}  // namespace inlay

#endif  // ENGINE_LOWER_MOVEMENT_H_
