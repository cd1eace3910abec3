#include "engine/kernels/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/winograd.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

HWY_INLINE void KernelLine(const Vector* g, int from, Vector* u, int to) {
  const Vector ends = g[0] + g[2 * from];
  const Vector even = hn::MulAdd(g[2 * from], Splat(4), g[0]);
  u[0] = g[0] * Splat(0.25F);
  u[to] = (ends + g[from]) * Splat(-1.0F / 6);
  u[2 * to] = (ends - g[from]) * Splat(-1.0F / 6);
  u[3 * to] = hn::MulAdd(g[from], Splat(2), even) * Splat(1.0F / 24);
  u[4 * to] = hn::MulAdd(g[from], Splat(-2), even) * Splat(1.0F / 24);
  u[5 * to] = g[2 * from];
}

void Kernels(const float* taps, int64_t count, float* points) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector g[9];
    Vector half[18];
    Vector u[kWinogradPoints];
    for (int t = 0; t < 9; ++t)
      g[t] = LoadUpTo(taps + t * count + i, count - i);
    for (int x = 0; x < 3; ++x) KernelLine(g + x, 3, half + x, 3);
    for (int y = 0; y < 6; ++y) KernelLine(half + 3 * y, 1, u + 6 * y, 1);
    for (int p = 0; p < kWinogradPoints; ++p)
      StoreUpTo(u[p], points + p * count + i, count - i);
  }
}

HWY_INLINE void PixelLine(Vector (&d)[6]) {
  const Vector even4 = hn::MulAdd(d[2], Splat(-4), d[4]);
  const Vector odd4 = hn::MulAdd(d[1], Splat(-4), d[3]);
  const Vector even = d[4] - d[2];
  const Vector odd = d[3] - d[1];
  d[0] = hn::MulAdd(d[0] - d[2], Splat(4), even);
  d[5] = hn::MulAdd(odd, Splat(-4), d[5] - d[3]);
  d[1] = even4 + odd4;
  d[2] = even4 - odd4;
  d[3] = hn::MulAdd(odd, Splat(2), even);
  d[4] = hn::MulAdd(odd, Splat(-2), even);
}

HWY_INLINE void PixelVectors(const WinogradPixels& pixels, int64_t c,
                             int64_t width, float* points, int64_t step) {
  Vector rows[6][6];
#pragma GCC unroll 6
  for (int y = 0; y < 6; ++y) {
#pragma GCC unroll 6
    for (int x = 0; x < 6; ++x)
      rows[y][x] = LoadUpTo(pixels[6 * y + x] + c, width);
    PixelLine(rows[y]);
  }
#pragma GCC unroll 6
  for (int x = 0; x < 6; ++x) {
    Vector column[6] = {rows[0][x], rows[1][x], rows[2][x],
                        rows[3][x], rows[4][x], rows[5][x]};
    PixelLine(column);
    float* to = points + x * step + c;
#pragma GCC unroll 6
    for (int y = 0; y < 6; ++y, to += 6 * step) StoreAll(column[y], to);
  }
}

void Pixels(const WinogradPixels& pixels, int64_t channels, float* points,
            int64_t step) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes)
    PixelVectors(pixels, c, kLanes, points, step);
  if (c < channels) PixelVectors(pixels, c, channels - c, points, step);
}

// Leaves its four results first.
HWY_INLINE void SumLine(Vector (&m)[6]) {
  const Vector even = m[1] + m[2];
  const Vector odd = m[1] - m[2];
  const Vector even2 = m[3] + m[4];
  const Vector odd2 = m[3] - m[4];
  m[0] += even + even2;
  m[1] = hn::MulAdd(odd2, Splat(2), odd);
  m[2] = hn::MulAdd(even2, Splat(4), even);
  m[3] = hn::MulAdd(odd2, Splat(8), odd) + m[5];
}

void Sums(const float* points, int64_t step, const WinogradTile& tile,
          int64_t column, int64_t columns, const float* bias,
          const Epilogue epilogue) {
  for (int64_t c = 0; c < columns; c += kLanes) {
    Vector rows[6][6];
    const float* from = points + c;
#pragma GCC unroll 6
    for (auto& row : rows) {
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x, from += step) row[x] = LoadAll(from);
      SumLine(row);
    }
    const int64_t at = column + c;
    const Vector shift =
        bias != nullptr ? LoadUpTo(bias + at, columns - c) : Splat(0);
#pragma GCC unroll 4
    for (int x = 0; x < 4; ++x) {
      Vector line[6] = {rows[0][x], rows[1][x], rows[2][x],
                        rows[3][x], rows[4][x], rows[5][x]};
      SumLine(line);
#pragma GCC unroll 4
      for (int y = 0; y < 4; ++y) {
        float* out = tile.out[4 * y + x];
        const float* residual = tile.residual[4 * y + x];
        if (out == nullptr) continue;
        const Vector addend = residual != nullptr
                                  ? shift + LoadUpTo(residual + at, columns - c)
                                  : shift;
        StoreUpTo(Finished(line[y], addend, epilogue), out + at, columns - c);
      }
    }
  }
  for (float* out : tile.out) {
    if (out == nullptr || epilogue.activation == nullptr) continue;
    epilogue.activation(out + column, nullptr, nullptr, out + column, columns);
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(Kernels);
HWY_EXPORT(Pixels);
HWY_EXPORT(Sums);

void TransformKernels(const float* taps, int64_t count, float* points) {
  HWY_DYNAMIC_DISPATCH(Kernels)(taps, count, points);
}

void TransformPixels(const WinogradPixels& pixels, int64_t channels,
                     float* points, int64_t step) {
  HWY_DYNAMIC_DISPATCH(Pixels)(pixels, channels, points, step);
}

void TransformSums(const float* points, int64_t step, const WinogradTile& tile,
                   int64_t column, int64_t columns, const float* bias,
                   const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(Sums)(points, step, tile, column, columns, bias,
                             epilogue);
}

}  // namespace inlay
#endif
