#include "engine/kernels/byte_depthwise.h"

#include <algorithm>

#include "engine/kernels/depthwise.h"
#include "engine/kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/byte_depthwise.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

constexpr int kMaxPixels = 7;  // As for floats.

// One vector of channels along a whole line. Each weight is an int16 beside a
// zero, so that multiplying pairs gives one product.
struct Strip {
  const Words* weights;
  Words start;
  Lander::Columns columns;
  int64_t channel;
};

// With a kRow above 1, each of the kernel's rows has that many taps, which
// neighbouring pixels share.
template <typename Byte, bool kVnni, int kRow, int kPixels, bool kWhole>
HWY_INLINE void Tile(const ByteDepthwiseLine& line, const Strip& strip,
                     const Lander& lander, int64_t pixel) {
  const int64_t width = kWhole ? kLanes : line.channels - strip.channel;
  Words sums[kPixels];
#pragma GCC unroll 8
  for (int p = 0; p < kPixels; ++p) sums[p] = strip.start;
  for (int64_t tap = 0; tap < std::ssize(line.taps); tap += kRow) {
    const std::byte* in =
        line.in + pixel * line.in_step + strip.channel + line.taps[tap];
#pragma GCC unroll 16
    for (int i = 0; i < kPixels + kRow - 1; ++i, in += line.in_step) {
      const Words x = LoadBytes<Byte>(in, width);
#pragma GCC unroll 4
      for (int t = 0; t < kRow; ++t) {
        if (i >= t && i - t < kPixels)
          sums[i - t] =
              AddPairProducts<kVnni>(sums[i - t], x, strip.weights[tap + t]);
      }
    }
  }
  const Lander::Columns columns = strip.columns;
  const int64_t first = pixel * line.out_step + strip.channel;
  if (kWhole && lander.plain()) {
    Vector steps[kPixels];
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p)
      steps[p] = lander.Scaled<true>(sums[p], columns.scale, columns.bias);
    return ScatterSteps<kPixels>(steps, lander.stored(), line.out + first,
                                 line.out_step);
  }
  Words kept[kPixels];  // Indexing `sums` would take them out of registers.
#pragma GCC unroll 8
  for (int p = 0; p < kPixels; ++p) kept[p] = sums[p];
#pragma GCC unroll 1
  for (int p = 0; p < kPixels; ++p) {
    Vector scaled[] = {
        lander.Scaled<false>(kept[p], columns.scale, columns.bias)};
    lander.Store<false>(scaled, nullptr, line.out, first + p * line.out_step,
                        width);
  }
}

// The last tile moves back to end at the edge. Its arguments are copies, which
// no store can change.
template <typename Byte, bool kVnni, int kRow, int kPixels, bool kWhole>
void Tiles(const ByteDepthwiseLine line, const Strip& strip,
           const Lander lander) {
  for (int64_t next = 0; next < line.pixels; next += kPixels) {
    Tile<Byte, kVnni, kRow, kPixels, kWhole>(
        line, strip, lander, std::min(next, line.pixels - kPixels));
  }
}

template <typename Byte, bool kVnni>
void Strips(const ByteDepthwiseLine& line, const ColumnTerms& terms,
            const Lander& lander) {
  const auto whole = line.pixels < kMaxPixels ? Tiles<Byte, kVnni, 1, 1, true>
                     : SharesLoads(line, 3)
                         ? Tiles<Byte, kVnni, 3, kMaxPixels, true>
                         : Tiles<Byte, kVnni, 1, kMaxPixels, true>;
  const auto partial = line.pixels < kMaxPixels
                           ? Tiles<Byte, kVnni, 1, 1, false>
                           : Tiles<Byte, kVnni, 1, kMaxPixels, false>;
  Words pairs[kMaxByteTaps];
  Strip strip{pairs};
  for (strip.channel = 0; strip.channel < line.channels;
       strip.channel += kLanes) {
    const int64_t width = line.channels - strip.channel;
    const Words zeros = WeightZeros(terms, strip.channel, width);
    Words total = SplatWord(0);
    for (size_t tap = 0; tap < line.taps.size(); ++tap) {
      const Words weights =
          LoadBytes(terms.weight_type,
                    line.weights + tap * line.channels + strip.channel, width) -
          zeros;
      total += weights;
      pairs[tap] = weights & SplatWord(0xFFFF);
    }
    strip.columns = lander.ColumnsAt(terms, strip.channel, width);
    strip.start = strip.columns.sum_bias - total * SplatWord(line.zero);
    (width >= kLanes ? whole : partial)(line, strip, lander);
  }
}

void ByteLine(const ByteDepthwiseLine& line, const ColumnTerms& terms,
              const Landing& landing, const Epilogue& epilogue) {
  constexpr bool kMayHaveVnni = HWY_TARGET == HWY_AVX3;
  const bool is_signed = line.type == DataType::kInt8;
  const auto strips =
      HasVnni() ? (is_signed ? Strips<int8_t, kMayHaveVnni>
                             : Strips<uint8_t, kMayHaveVnni>)
                : (is_signed ? Strips<int8_t, false> : Strips<uint8_t, false>);
  strips(line, terms, Lander(landing, epilogue, /*has_residual=*/false));
  for (int64_t p = 0; epilogue.activation != nullptr && p < line.pixels; ++p) {
    float* out = reinterpret_cast<float*>(line.out) + p * line.out_step;
    epilogue.activation(out, nullptr, nullptr, out, line.channels);
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(ByteLine);

void ByteDepthwise(const ByteDepthwiseLine& line, const ColumnTerms& terms,
                   const Landing& landing, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(ByteLine)(line, terms, landing, epilogue);
}

}  // namespace inlay
#endif
