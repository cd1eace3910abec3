// Vectors of small integers, and the stages of kernels/landing.h, compiled once
// per SIMD target. The instructions on bytes that Highway lacks are all here.
#if defined(ENGINE_KERNELS_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_BYTES_INL_H_
#undef ENGINE_KERNELS_BYTES_INL_H_
#else
#define ENGINE_KERNELS_BYTES_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "engine/kernels/landing.h"
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using Words = hn::Vec<Integers>;
inline constexpr Integers kIntegers;

HWY_INLINE Words SplatWord(int32_t value) { return hn::Set(kIntegers, value); }
HWY_INLINE Words BitsOf(Vector v) { return hn::BitCast(kIntegers, v); }
HWY_INLINE Vector FromBits(Words v) { return hn::BitCast(kFloats, v); }
HWY_INLINE Vector ToFloats(Words v) { return hn::ConvertTo(kFloats, v); }

// Like LoadUpTo, with each byte in a lane of its own.
template <typename Byte>
HWY_INLINE Words LoadBytes(const void* from, int64_t count) {
  const hn::Rebind<Byte, Floats> bytes;
  const auto* first = static_cast<const Byte*>(from);
  if (count >= kLanes) return hn::PromoteTo(kIntegers, hn::LoadU(bytes, first));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kIntegers,
                       hn::MaskedLoad(hn::FirstN(bytes, count), bytes, first));
#else
  Byte lanes[kLanes] = {};
  std::memcpy(lanes, first, count);
  return hn::PromoteTo(kIntegers, hn::LoadU(bytes, lanes));
#endif
}

HWY_INLINE Words LoadBytes(DataType type, const void* from, int64_t count) {
  return type == DataType::kInt8 ? LoadBytes<int8_t>(from, count)
                                 : LoadBytes<uint8_t>(from, count);
}

// Stores the low byte of each lane.
HWY_INLINE void StoreBytes(Words v, void* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if (count >= kLanes)
    return _mm_storeu_si128(static_cast<__m128i*>(to),
                            _mm512_cvtepi32_epi8(v.raw));
  _mm512_mask_cvtepi32_storeu_epi8(to, (1U << count) - 1, v.raw);
#else
  const hn::Rebind<uint8_t, Floats> bytes;
  const auto low =
      hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<Floats>(), v));
  if (count >= kLanes) return hn::StoreU(low, bytes, static_cast<uint8_t*>(to));
  uint8_t lanes[kLanes];
  hn::StoreU(low, bytes, lanes);
  std::memcpy(to, lanes, count);
#endif
}

// Each lane holds two int16. Adds both of their products to `sum`.
template <bool kVnni>
HWY_INLINE Words AddPairProducts(Words sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
  // As assembly, because the intrinsics need a target of their own.
  if constexpr (kVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
#if HWY_TARGET == HWY_SCALAR
  const auto low = [](Words x) {
    return hn::ShiftRight<16>(hn::ShiftLeft<16>(x));
  };
  return sum + low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#else
  const hn::Repartition<int16_t, Floats> halves;
  Words second = SplatWord(0);
  const Words first = hn::ReorderWidenMulAccumulate(
      kIntegers, hn::BitCast(halves, a), hn::BitCast(halves, b), SplatWord(0),
      second);
  return sum + hn::RearrangeToOddPlusEven(first, second);
#endif
}

// Each lane holds four uint8 in `a`, and four int8 in `b`. Without VNNI they
// are widened, since the instruction that multiplies bytes saturates.
template <bool kVnni>
HWY_INLINE Words AddQuadProducts(Words sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
#if HWY_TARGET == HWY_SCALAR
  const auto x = static_cast<uint32_t>(a.raw);
  int32_t products = 0;
  for (int bit = 0; bit < 32; bit += 8)
    products +=
        static_cast<uint8_t>(x >> bit) * static_cast<int8_t>(b.raw >> bit);
  return sum + SplatWord(products);
#else
  const hn::Repartition<int16_t, Floats> halves;
  const auto high = [&](auto x) {
    return hn::BitCast(kIntegers, hn::ShiftRight<8>(x));
  };
  sum = AddPairProducts<false>(sum, a & SplatWord(0x00FF00FF),
                               high(hn::ShiftLeft<8>(hn::BitCast(halves, b))));
  return AddPairProducts<false>(
      sum, high(hn::BitCast(hn::Repartition<uint16_t, Floats>(), a)),
      high(hn::BitCast(halves, b)));
#endif
}

// Clamped and rounded, with kToInteger added. NaN becomes `low`.
HWY_INLINE Vector ToSteps(Vector steps, Vector low, Vector high) {
  steps = HWY_TARGET <= HWY_SSSE3 ? hn::Max(steps, low)
                                  : hn::IfThenElse(steps > low, steps, low);
  return AtMost(steps, high) + Splat(kToInteger);
}

// The same, with the zero point added, in the low byte.
HWY_INLINE Words ToByte(Vector steps, Vector low, Vector high, Words zero) {
  return BitsOf(ToSteps(steps, low, high)) + zero;
}

#define INLAY_FOR_VECTORS(v) \
  _Pragma("GCC unroll 4") for (int v = 0; (v) < kVectors; ++(v))

// Of `count` elements in kVectors vectors, those in vector `v`.
template <int kVectors>
HWY_INLINE int64_t CountIn(int v, int64_t count) {
  return v + 1 < kVectors ? kLanes : count - int64_t{v} * kLanes;
}

#if HWY_TARGET == HWY_AVX3
// Up to four vectors as bytes, in order. It takes half the shuffles of
// narrowing each.
template <int kVectors>
HWY_INLINE __m512i PackSteps(const Vector* steps, const ByteScale& scale) {
  __m512i words[4] = {};
  INLAY_FOR_VECTORS(v)
  words[v] = _mm512_cvtps_epi32(AtMost(steps[v], Splat(scale.high)).raw);
  const __m512i low = _mm512_set1_epi16(static_cast<int16_t>(scale.low));
  const __m512i first =
      _mm512_subs_epi16(_mm512_packs_epi32(words[0], words[1]), low);
  const __m512i second =
      kVectors > 2
          ? _mm512_subs_epi16(_mm512_packs_epi32(words[2], words[3]), low)
          : first;
  const __m512i bytes = _mm512_add_epi8(
      _mm512_packus_epi16(first, second),
      _mm512_set1_epi8(
          static_cast<char>(scale.zero + static_cast<int32_t>(scale.low))));
  const __m512i order =
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return _mm512_permutexvar_epi32(order, bytes);
}
#endif

// Clamps and rounds `steps`, and stores `count` of them with their zero point.
template <int kVectors>
HWY_INLINE void StoreSteps(const Vector (&steps)[kVectors],
                           const ByteScale& scale, std::byte* out,
                           int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVectors > 1) {
    return _mm512_mask_storeu_epi8(out, ~uint64_t{0} >> (64 - count),
                                   PackSteps<kVectors>(steps, scale));
  }
#endif
  INLAY_FOR_VECTORS(v)
  StoreBytes(ToByte(steps[v], Splat(scale.low), Splat(scale.high),
                    SplatWord(scale.zero)),
             out + v * kLanes, CountIn<kVectors>(v, count));
}

// The same for whole vectors that go `step` bytes apart.
template <int kVectors>
HWY_INLINE void ScatterSteps(const Vector* steps, const ByteScale& scale,
                             std::byte* out, int64_t step) {
  if constexpr (kVectors > 4) {
    ScatterSteps<4>(steps, scale, out, step);
    ScatterSteps<kVectors - 4>(steps + 4, scale, out + 4 * step, step);
  } else {
#if HWY_TARGET == HWY_AVX3
    const __m512i bytes = PackSteps<kVectors>(steps, scale);
    const __m128i parts[] = {_mm512_castsi512_si128(bytes),
                             _mm512_extracti32x4_epi32(bytes, 1),
                             _mm512_extracti32x4_epi32(bytes, 2),
                             _mm512_extracti32x4_epi32(bytes, 3)};
    INLAY_FOR_VECTORS(v)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + v * step), parts[v]);
#else
    INLAY_FOR_VECTORS(v) StoreSteps({steps[v]}, scale, out + v * step, kLanes);
#endif
  }
}

HWY_INLINE Vector LoadFloats(const PerColumn& values, int64_t column,
                             int64_t count, float otherwise) {
  const auto* data = static_cast<const float*>(values.data);
  if (data == nullptr) return Splat(otherwise);
  return values.repeats ? Splat(*data) : LoadUpTo(data + column, count);
}

HWY_INLINE Words WeightZeros(const ColumnTerms& terms, int64_t column,
                             int64_t count) {
  const auto* data = static_cast<const uint8_t*>(terms.weight_zero.data);
  if (data == nullptr) return SplatWord(0);
  if (!terms.weight_zero.repeats)
    return LoadBytes(terms.weight_type, data + column, count);
  return SplatWord(ByteValue(terms.weight_type, *data));
}

// Takes vectors of sums through a Landing. It holds copies, which no store can
// change.
class Lander {
 public:
  // The terms of one vector of columns.
  struct Columns {
    Words sum_bias;
    Vector scale;
    Vector bias;
  };

  Lander(const Landing& landing, const Epilogue& epilogue, bool has_residual)
      : landing_(landing),
        low_(epilogue.low),
        high_(epilogue.high),
        clamps_(epilogue.clamps()),
        has_residual_(has_residual),
        plain_(IsByte(landing.type) && !landing.rounding && !has_residual),
        gain_(landing.rounding ? 1 / landing.rounding->scale
              : plain_         ? 1 / landing.stored.scale
                               : 1),
        to_steps_(1 / landing.stored.scale) {}

  // Whether the sums are only scaled, biased and stored as bytes.
  bool plain() const { return plain_; }
  const ByteScale& stored() const { return landing_.stored; }

  // The first rounding's scale is folded into the terms.
  HWY_INLINE Columns ColumnsAt(const ColumnTerms& terms, int64_t column,
                               int64_t count) const {
    return {BitsOf(LoadFloats(terms.sum_bias, column, count, 0)),
            LoadFloats(terms.scale, column, count, 1) * Splat(gain_),
            LoadFloats({terms.bias}, column, count, -0.0F) * Splat(gain_)};
  }

  // `scaled` has had its scales and its bias, and holds `count` neighbours.
  // `at` counts elements. kPlain saves checks, if the landing is plain().
  template <bool kPlain, int kVectors>
  HWY_INLINE void Store(Vector (&scaled)[kVectors], const std::byte* residual,
                        std::byte* out, int64_t at, int64_t count) const {
    if (kPlain || plain_)
      return StoreSteps(scaled, landing_.stored, out + at, count);
    if (const auto& rounding = landing_.rounding) {
      INLAY_FOR_VECTORS(v)
      scaled[v] =
          (ToSteps(scaled[v], Splat(rounding->low), Splat(rounding->high)) -
           Splat(kToInteger)) *
          Splat(rounding->scale);
    }
    if (has_residual_) AddResidual(scaled, residual, at, count);
    if (IsByte(landing_.type)) {
      INLAY_FOR_VECTORS(v) scaled[v] *= Splat(to_steps_);
      return StoreSteps(scaled, landing_.stored, out + at, count);
    }
    if (clamps_) {
      INLAY_FOR_VECTORS(v)
      scaled[v] = Clamped(scaled[v], Splat(low_), Splat(high_));
    }
    INLAY_FOR_VECTORS(v)
    StoreUpTo(scaled[v], reinterpret_cast<float*>(out) + at + v * kLanes,
              CountIn<kVectors>(v, count));
  }

  // Sums that stay integers keep their bits, and Store leaves them alone.
  template <bool kPlain>
  HWY_INLINE Vector Scaled(Words sums, Vector scale, Vector bias) const {
    if (!kPlain && landing_.type == DataType::kInt32) return FromBits(sums);
    return ToFloats(sums) * scale + bias;
  }

 private:
  template <typename Byte, int kVectors>
  HWY_INLINE void AddBytes(Vector (&scaled)[kVectors], const std::byte* bytes,
                           int64_t count) const {
    INLAY_FOR_VECTORS(v) {
      const Words steps =
          LoadBytes<Byte>(bytes + v * kLanes, CountIn<kVectors>(v, count));
      scaled[v] += ToFloats(steps - SplatWord(landing_.residual.zero)) *
                   Splat(landing_.residual.scale);
    }
  }

  template <int kVectors>
  HWY_INLINE void AddResidual(Vector (&scaled)[kVectors],
                              const std::byte* residual, int64_t at,
                              int64_t count) const {
    if (landing_.residual_type == DataType::kInt8)
      return AddBytes<int8_t>(scaled, residual + at, count);
    if (landing_.residual_type == DataType::kUint8)
      return AddBytes<uint8_t>(scaled, residual + at, count);
    INLAY_FOR_VECTORS(v)
    scaled[v] +=
        LoadUpTo(reinterpret_cast<const float*>(residual) + at + v * kLanes,
                 CountIn<kVectors>(v, count));
  }

  Landing landing_;
  float low_;
  float high_;
  bool clamps_;
  bool has_residual_;
  bool plain_;
  float gain_;
  float to_steps_;
};

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_KERNELS_BYTES_INL_H_
