#include "engine/kernels/blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/blend.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

void BlendVectors(const float* in, absl::Span<const int64_t> offsets,
                  const float* weights, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector sum = Splat(0);
    for (size_t t = 0; t < offsets.size(); ++t) {
      sum = hn::MulAdd(LoadUpTo(in + offsets[t] + i, count - i),
                       Splat(weights[t]), sum);
    }
    StoreUpTo(sum, out + i, count - i);
  }
}

void BlendByteVectors(const uint8_t* const* runs,
                      absl::Span<const int32_t> weights, uint8_t* out,
                      int64_t count) {
  constexpr int kVectors = 4;
  static_assert(kBlendUnit % (kVectors * kLanes) == 0);
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<uint8_t, Floats> bytes;
  for (int64_t i = 0; i < count; i += kVectors * kLanes) {
    const auto half = hn::Set(integers, 1 << (kBlendBits - 1));
    hn::Vec<decltype(integers)> sums[kVectors] = {half, half, half, half};
    for (size_t t = 0; t < weights.size(); ++t) {
      const auto weight = hn::Set(integers, weights[t]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const auto run = hn::LoadU(bytes, runs[t] + i + v * kLanes);
        sums[v] = sums[v] + hn::PromoteTo(integers, run) * weight;
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kBlendBits>(sums[v])),
                 bytes, out + i + v * kLanes);
    }
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(BlendByteVectors);
HWY_EXPORT(BlendVectors);

void BlendBytes(const uint8_t* const* runs, absl::Span<const int32_t> weights,
                uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(BlendByteVectors)(runs, weights, out, count);
}

void Blend(const float* in, absl::Span<const int64_t> offsets,
           const float* weights, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(BlendVectors)(in, offsets, weights, out, count);
}

void Blend(const double* in, absl::Span<const int64_t> offsets,
           const double* weights, double* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = 0;
    for (size_t t = 0; t < offsets.size(); ++t)
      out[i] += in[offsets[t] + i] * weights[t];
  }
}

}  // namespace inlay
#endif
