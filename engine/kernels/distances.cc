#include "engine/kernels/distances.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/distances.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

void SumSquaredDifferences(const float* point, const float* columns,
                           int64_t depth, int64_t width, float* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    Vector sum = Splat(0);
    for (int64_t k = 0; k < depth; ++k) {
      const Vector difference = hn::Sub(
          LoadUpTo(columns + k * width + i, width - i), Splat(point[k]));
      sum = hn::MulAdd(difference, difference, sum);
    }
    StoreUpTo(sum, out + i, width - i);
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(SumSquaredDifferences);

void SquareDistances(const float* point, const float* columns, int64_t depth,
                     int64_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(SumSquaredDifferences)(point, columns, depth, width,
                                              out);
}

}  // namespace inlay
#endif
