#include "engine/kernels/depthwise.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/depthwise.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

// Eight independent sums hide the latency of two multiply-add units.
constexpr int kMaxPixels = 8;

// One vector of channels, of which `width` exist, for kPixels pixels.
template <int kPixels>
HWY_INLINE void Tile(const DepthwiseLine& line, const Epilogue& epilogue,
                     int64_t pixel, int64_t channel, int64_t width) {
  const int64_t in_step = line.in_step;
  const float* in = line.in + pixel * in_step + channel;
  const float* weights = line.weights + channel;
  Vector sums[kPixels];
#pragma GCC unroll 8
  for (int p = 0; p < kPixels; ++p) sums[p] = Splat(0);
  for (const int64_t tap : line.taps) {
    const Vector weight = LoadUpTo(weights, width);
    weights += line.channels;
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p) {
      sums[p] =
          hn::MulAdd(LoadUpTo(in + tap + p * in_step, width), weight, sums[p]);
    }
  }
  const Vector bias =
      line.bias != nullptr ? LoadUpTo(line.bias + channel, width) : Splat(0);
  const Vector scale = Splat(epilogue.scale);
  const float divisor = epilogue.divisor;
  const Vector low = Splat(epilogue.low);
  const Vector high = Splat(epilogue.high);
  const int64_t out_step = line.out_step;
  float* out = line.out + pixel * out_step + channel;
#pragma GCC unroll 8
  for (int p = 0; p < kPixels; ++p) {
    Vector scaled = sums[p] * scale;
    if (divisor != 1) scaled /= Splat(divisor);
    StoreUpTo(Clamped(scaled + bias, low, high), out + p * out_step, width);
  }
}

template <int kPixels>
void Pixels(const DepthwiseLine& line, const Epilogue& epilogue,
            int64_t pixel) {
  int64_t c = 0;
  for (; c + kLanes <= line.channels; c += kLanes) {
    Tile<kPixels>(line, epilogue, pixel, c, kLanes);
  }
  if (c < line.channels) {
    Tile<kPixels>(line, epilogue, pixel, c, line.channels - c);
  }
}

void Line(const DepthwiseLine& line, const Epilogue& epilogue) {
  static constexpr std::array kByCount = {
      Pixels<1>, Pixels<2>, Pixels<3>, Pixels<4>,
      Pixels<5>, Pixels<6>, Pixels<7>, Pixels<kMaxPixels>};
  for (int64_t pixel = 0; pixel < line.pixels; pixel += kMaxPixels) {
    const int64_t count = std::min<int64_t>(kMaxPixels, line.pixels - pixel);
    kByCount[count - 1](line, epilogue, pixel);
    for (int64_t p = 0; epilogue.activation != nullptr && p < count; ++p) {
      float* out = line.out + (pixel + p) * line.out_step;
      epilogue.activation(out, nullptr, nullptr, out, line.channels);
    }
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(Line);

void Depthwise(const DepthwiseLine& line, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(Line)(line, epilogue);
}

}  // namespace inlay
#endif
