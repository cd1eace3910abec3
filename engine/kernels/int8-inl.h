// Vectors of 8-bit integers, compiled once per SIMD target. The instructions on
// them that Highway lacks are all here.
#if defined(ENGINE_KERNELS_INT8_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_INT8_INL_H_
#undef ENGINE_KERNELS_INT8_INL_H_
#else
#define ENGINE_KERNELS_INT8_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "engine/kernels/quantization.h"
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using Int32s = hn::Vec<Integers>;
inline constexpr Integers kIntegers;

HWY_INLINE Int32s SplatInt32(int32_t value) {
  return hn::Set(kIntegers, value);
}
HWY_INLINE Int32s BitsOf(Vector v) { return hn::BitCast(kIntegers, v); }
HWY_INLINE Vector FromBits(Int32s v) { return hn::BitCast(kFloats, v); }
HWY_INLINE Vector ToFloats(Int32s v) { return hn::ConvertTo(kFloats, v); }

// Like LoadUpTo, with each number in a lane of its own.
template <typename Int8>
HWY_INLINE Int32s Load8Bit(const void* from, int64_t count) {
  const hn::Rebind<Int8, Floats> bytes;
  const auto* first = static_cast<const Int8*>(from);
  if (count >= kLanes) return hn::PromoteTo(kIntegers, hn::LoadU(bytes, first));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kIntegers,
                       hn::MaskedLoad(hn::FirstN(bytes, count), bytes, first));
#else
  Int8 lanes[kLanes] = {};
  std::memcpy(lanes, first, count);
  return hn::PromoteTo(kIntegers, hn::LoadU(bytes, lanes));
#endif
}

HWY_INLINE Int32s Load8Bit(DataType type, const void* from, int64_t count) {
  return type == DataType::kInt8 ? Load8Bit<int8_t>(from, count)
                                 : Load8Bit<uint8_t>(from, count);
}

// Stores the low byte of each lane.
HWY_INLINE void Store8Bit(Int32s v, void* to, int64_t count) {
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
HWY_INLINE Int32s AddPairProducts(Int32s sum, Int32s a, Int32s b) {
#if HWY_TARGET == HWY_AVX3
  // As assembly, because the intrinsics need a target of their own.
  if constexpr (kVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
#if HWY_TARGET == HWY_SCALAR
  const auto low = [](Int32s x) {
    return hn::ShiftRight<16>(hn::ShiftLeft<16>(x));
  };
  return sum + low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#else
  const hn::Repartition<int16_t, Floats> halves;
  Int32s second = SplatInt32(0);
  const Int32s first = hn::ReorderWidenMulAccumulate(
      kIntegers, hn::BitCast(halves, a), hn::BitCast(halves, b), SplatInt32(0),
      second);
  return sum + hn::RearrangeToOddPlusEven(first, second);
#endif
}

// The instruction that adds four products of 8-bit numbers to each lane.
enum class Dot : uint8_t {
  kNone,    // They are widened instead.
  kMixed,   // Of uint8 and int8: VNNI's, or i8mm's.
  kSigned,  // Of int8 alone, on Arm. It takes each of `a` as 128 less.
};

// Each lane holds four uint8 in `a`, and four int8 in `b`.
template <Dot kDot>
HWY_INLINE Int32s AddQuadProducts(Int32s sum, Int32s a, Int32s b) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDot == Dot::kMixed) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kDot == Dot::kMixed) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_NEON
  // Each directive lets the assembler take both, and changes nothing else.
  if constexpr (kDot == Dot::kMixed) {
    asm(".arch armv8.2-a+crypto+dotprod+i8mm\n usdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  } else if constexpr (kDot == Dot::kSigned) {
    a ^= SplatInt32(static_cast<int32_t>(0x80808080U));
    asm(".arch armv8.2-a+crypto+dotprod+i8mm\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
#endif
#if HWY_TARGET == HWY_SCALAR
  const auto x = static_cast<uint32_t>(a.raw);
  int32_t products = 0;
  for (int bit = 0; bit < 32; bit += 8)
    products +=
        static_cast<uint8_t>(x >> bit) * static_cast<int8_t>(b.raw >> bit);
  return sum + SplatInt32(products);
#else
  const hn::Repartition<int16_t, Floats> halves;
  const auto high = [&](auto x) {
    return hn::BitCast(kIntegers, hn::ShiftRight<8>(x));
  };
  sum = AddPairProducts<false>(sum, a & SplatInt32(0x00FF00FF),
                               high(hn::ShiftLeft<8>(hn::BitCast(halves, b))));
  return AddPairProducts<false>(
      sum, high(hn::BitCast(hn::Repartition<uint16_t, Floats>(), a)),
      high(hn::BitCast(halves, b)));
#endif
}

// Adds each lane's two int16 to `sum`.
HWY_INLINE Int32s AddInt16s(Int32s sum, Int32s pairs) {
  return AddPairProducts<false>(sum, pairs, SplatInt32(0x00010001));
}

#if HWY_TARGET <= HWY_AVX2
// Of the same operands. Each int16 is the sum of two products, but saturates.
HWY_INLINE Int32s SaturatedPairSums(Int32s a, Int32s b) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
#else
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
#endif
}

// What saturation takes from each of those sums. It fits an int16, and so
// arithmetic that wraps finds it.
HWY_INLINE Int32s LostBySaturation(Int32s a, Int32s b) {
  const auto sums = [b](Int32s x) HWY_ATTR {
    return hn::BitCast(hn::Repartition<int16_t, Floats>(),
                       SaturatedPairSums(x, b));
  };
  const Int32s firsts = a & SplatInt32(0x00FF00FF);
  return hn::BitCast(kIntegers, sums(firsts) + sums(a ^ firsts) - sums(a));
}
#endif

// Clamped and rounded, with kToInteger added. NaN becomes `low`.
HWY_INLINE Vector ToLevels(Vector levels, Vector low, Vector high) {
  levels = HWY_TARGET <= HWY_SSSE3 ? hn::Max(levels, low)
                                   : hn::IfThenElse(levels > low, levels, low);
  return AtMost(levels, high) + Splat(kToInteger);
}

// The same, with the zero point added, in the low byte.
HWY_INLINE Int32s ToQuantized(Vector levels, Vector low, Vector high,
                              Int32s zero) {
  return BitsOf(ToLevels(levels, low, high)) + zero;
}

#define INLAY_FOR_VECTORS(v) \
  _Pragma("GCC unroll 4") for (int v = 0; (v) < kVectors; ++(v))

// Of `count` elements in kVectors vectors, those in vector `v`.
template <int kVectors>
HWY_INLINE int64_t CountIn(int v, int64_t count) {
  return v + 1 < kVectors ? kLanes : count - int64_t{v} * kLanes;
}

#if HWY_TARGET == HWY_AVX3
// Up to four vectors in 8 bits, in order. It takes half the shuffles of
// converting each.
template <int kVectors>
HWY_INLINE __m512i PackLevels(const Vector* levels, const Int8Scale& scale) {
  __m512i integers[4] = {};
  INLAY_FOR_VECTORS(v)
  integers[v] = _mm512_cvtps_epi32(AtMost(levels[v], Splat(scale.high)).raw);
  const __m512i low = _mm512_set1_epi16(static_cast<int16_t>(scale.low));
  const __m512i first =
      _mm512_subs_epi16(_mm512_packs_epi32(integers[0], integers[1]), low);
  const __m512i second =
      kVectors > 2
          ? _mm512_subs_epi16(_mm512_packs_epi32(integers[2], integers[3]), low)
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

// Clamps and rounds `levels`, and stores `count` of them with their zero point.
template <int kVectors>
HWY_INLINE void StoreLevels(const Vector (&levels)[kVectors],
                            const Int8Scale& scale, std::byte* out,
                            int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVectors > 1) {
    return _mm512_mask_storeu_epi8(out, ~uint64_t{0} >> (64 - count),
                                   PackLevels<kVectors>(levels, scale));
  }
#endif
  INLAY_FOR_VECTORS(v)
  Store8Bit(ToQuantized(levels[v], Splat(scale.low), Splat(scale.high),
                        SplatInt32(scale.zero)),
            out + v * kLanes, CountIn<kVectors>(v, count));
}

// The same for whole vectors that go `stride` bytes apart.
template <int kVectors>
HWY_INLINE void ScatterLevels(const Vector* levels, const Int8Scale& scale,
                              std::byte* out, int64_t stride) {
  if constexpr (kVectors > 4) {
    ScatterLevels<4>(levels, scale, out, stride);
    ScatterLevels<kVectors - 4>(levels + 4, scale, out + 4 * stride, stride);
  } else {
#if HWY_TARGET == HWY_AVX3
    const __m512i bytes = PackLevels<kVectors>(levels, scale);
    const __m128i parts[] = {_mm512_castsi512_si128(bytes),
                             _mm512_extracti32x4_epi32(bytes, 1),
                             _mm512_extracti32x4_epi32(bytes, 2),
                             _mm512_extracti32x4_epi32(bytes, 3)};
    INLAY_FOR_VECTORS(v)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + v * stride), parts[v]);
#else
    INLAY_FOR_VECTORS(v)
    StoreLevels({levels[v]}, scale, out + v * stride, kLanes);
#endif
  }
}

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_KERNELS_INT8_INL_H_
