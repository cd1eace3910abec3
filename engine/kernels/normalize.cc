#include "engine/kernels/normalize.h"

#include <algorithm>
#include <cmath>

#include "engine/kernels/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/normalize.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

// Calls body(start, count) for each vector of a row. `count` is a constant in
// all but the last call.
template <typename Body>
HWY_INLINE void ForVectors(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) body(i, kLanes);
  if (i < length) body(i, length - i);
}

// The sum of term(start, count) over a row's vectors.
template <typename Term>
HWY_INLINE float SumOver(int64_t length, Term term) {
  // Summing by blocks keeps the rounding error of a long row small.
  constexpr int64_t kBlock = int64_t{512} * kLanes;
  Vector total = Splat(0);
  for (int64_t i = 0; i < length;) {
    const int64_t end = std::min(length, i + kBlock);
    Vector even = Splat(0);
    Vector odd = Splat(0);
    for (; i + int64_t{2} * kLanes <= end; i += int64_t{2} * kLanes) {
      even += term(i, kLanes);
      odd += term(i + kLanes, kLanes);
    }
    for (; i < end; i += kLanes) {
      even += KeepFirst(term(i, end - i), end - i, Splat(0));
    }
    total += even + odd;
  }
  return SumLanes(total);
}

#define INLAY_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// A NaN may be missed here; it then reaches every result through the sum.
HWY_INLINE Vector Largest(const float* in, int64_t length) {
  const Vector least = Splat(scalar::kLeast<float>);
  Vector largest = least;
  ForVectors(length, [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
    largest = hn::Max(largest, KeepFirst(LoadUpTo(in + i, n), n, least));
  });
  return hn::MaxOfLanes(kFloats, largest);
}

// Short rows wait on each pass's latency, so each pass takes several rows.
constexpr int64_t kRowsAtOnce = 8;

void Softmax(const NormalizeRows& job, int64_t rows, const float* first_in,
             float* first_out) {
  float largest[kRowsAtOnce];
  float sums[kRowsAtOnce];
  for (int64_t r = 0; r < rows; ++r) {
    largest[r] = hn::GetLane(Largest(first_in + r * job.in_step, job.length));
  }
  const bool log = job.op == NormalizeOp::kLogSoftmax;
  for (int64_t r = 0; r < rows; ++r) {
    const float* in = first_in + r * job.in_step;
    float* out = first_out + r * job.out_step;
    const Vector shift = Splat(largest[r]);
    sums[r] =
        SumOver(job.length, [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
          const Vector shifted = LoadUpTo(in + i, n) - shift;
          const Vector power = Exp(shifted);
          StoreUpTo(log ? shifted : power, out + i, n);
          return log ? hn::IfThenZeroElse(shifted == Splat(0), power) : power;
        });
    if (!log) continue;
    // One is left out of the sum, where it would swamp a confident row's
    // others.
    sums[r] += SumOver(job.length,
                       [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
                         return hn::IfThenElseZero(
                             LoadUpTo(out + i, n) == Splat(0), Splat(1));
                       }) -
               1;
  }
  for (int64_t r = 0; r < rows; ++r) {
    float* out = first_out + r * job.out_step;
    const Vector by = Splat(log ? std::log1p(sums[r]) : 1 / sums[r]);
    ForVectors(job.length, [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
      const Vector x = LoadUpTo(out + i, n);
      StoreUpTo(log ? x - by : x * by, out + i, n);
    });
  }
}

// Two passes, since the mean of squares less the squared mean can cancel.
void LayerNorm(const NormalizeRows& job, int64_t rows, const float* first_in,
               float* first_out) {
  const auto length = static_cast<float>(job.length);
  float means[kRowsAtOnce];
  float factors[kRowsAtOnce];
  for (int64_t r = 0; r < rows; ++r) {
    const float* in = first_in + r * job.in_step;
    const auto element = [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
      return LoadUpTo(in + i, n);
    };
    means[r] = job.op == NormalizeOp::kRmsNorm
                   ? 0
                   : SumOver(job.length, element) / length;
  }
  for (int64_t r = 0; r < rows; ++r) {
    const float* in = first_in + r * job.in_step;
    const auto square = [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
      const Vector centred = LoadUpTo(in + i, n) - Splat(means[r]);
      return centred * centred;
    };
    factors[r] =
        1 / std::sqrt(SumOver(job.length, square) / length + job.epsilon);
  }
  const float* scale = job.scale;
  const float* bias = job.bias;
  for (int64_t r = 0; r < rows; ++r) {
    const float* in = first_in + r * job.in_step;
    float* out = first_out + r * job.out_step;
    const Vector mean = Splat(means[r]);
    const Vector factor = Splat(factors[r]);
    ForVectors(job.length, [&](int64_t i, int64_t n) INLAY_INLINE_LAMBDA {
      Vector x = (LoadUpTo(in + i, n) - mean) * factor;
      if (scale != nullptr) x *= LoadUpTo(scale + i, n);
      if (bias != nullptr) x += LoadUpTo(bias + i, n);
      StoreUpTo(x, out + i, n);
    });
  }
}

#undef INLAY_INLINE_LAMBDA

void NormalizeAll(const NormalizeRows& job) {
  // The rows of one pass should stay in the first-level cache.
  const int64_t step = job.length <= 512 ? kRowsAtOnce : 1;
  for (int64_t r = 0; r < job.rows; r += step) {
    (IsSoftmax(job.op) ? Softmax : LayerNorm)(job, std::min(step, job.rows - r),
                                              job.in + r * job.in_step,
                                              job.out + r * job.out_step);
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(NormalizeAll);

void Normalize(const NormalizeRows& rows) {
  HWY_DYNAMIC_DISPATCH(NormalizeAll)(rows);
}

}  // namespace inlay
#endif
