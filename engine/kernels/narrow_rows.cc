#include "engine/kernels/narrow_rows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/narrow_rows.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/bfloat16-inl.h"
#include "engine/kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

// Calls visit(vector, count) for the floats of a row, in order.
template <typename Visitor>
HWY_INLINE void ForEachVector(const std::byte* row,
                              absl::Span<const GemmRun> runs, Visitor visit) {
  for (const auto [offset, length] : runs) {
    const float* from = reinterpret_cast<const float*>(row) + offset;
    int64_t at = 0;
    for (; at + kLanes <= length; at += kLanes)
      visit(LoadAll(from + at), kLanes);
    if (at < length) visit(LoadUpTo(from + at, length - at), length - at);
  }
}

// Its argument is a copy, which no store can change.
template <typename Math>
void RoundRows(const NarrowRows rows) {
  for (int64_t r = 0; r < rows.count; ++r) {
    const auto* from = reinterpret_cast<const float*>(rows.from[r]);
    std::byte* to = rows.to + r * rows.pitch;
    for (const auto [offset, length] : rows.runs) {
      RoundRun<Math>(from + offset, length, to);
      to += length * sizeof(BFloat16);
    }
    if (rows.runs.size() > 1) std::memset(to, 0, sizeof(BFloat16));
  }
}

// Over its own range, which always includes 0. This and the next return the
// row's end.
std::byte* QuantizeRow(const std::byte* row, absl::Span<const GemmRun> runs,
                       std::byte* to, RowTerms& terms) {
  Vector least = Splat(0);
  Vector most = Splat(0);
  Words widest = SplatWord(0);  // By their bits, NaN and infinity are largest.
  ForEachVector(row, runs, [&](Vector x, int64_t /*count*/) HWY_ATTR {
    least = hn::Min(least, x);
    most = hn::Max(most, x);
    widest = hn::Max(widest, BitsOf(hn::Abs(x)));
  });
  const float low = hn::GetLane(hn::MinOfLanes(kFloats, least));
  const float scale =
      hn::GetLane(hn::MaxOfLanes(kFloats, most)) / 255 - low / 255;
  const bool finite =
      std::isfinite(hn::GetLane(FromBits(hn::MaxOfLanes(kIntegers, widest))));
  const float to_steps =
      finite && scale >= std::numeric_limits<float>::min() ? 1 / scale : 0;
  const float zero =
      to_steps > 0 ? std::min(std::nearbyint(-low * to_steps), 255.0F) : 0;
  terms = {.zero = static_cast<int32_t>(zero), .scale = finite ? scale : NAN};
  ForEachVector(row, runs,
                [&, offset = terms.zero](Vector x, int64_t count) HWY_ATTR {
                  StoreBytes(ToByte(x * Splat(to_steps), Splat(-zero),
                                    Splat(255 - zero), SplatWord(offset)),
                             to, kLanes);
                  to += count;
                });
  return to;
}

HWY_INLINE std::byte* CopyRow(const std::byte* row,
                              absl::Span<const GemmRun> runs, uint8_t flip,
                              std::byte* to) {
  const hn::ScalableTag<uint8_t> bytes;
  constexpr int64_t kBytes = hn::MaxLanes(bytes);
  for (const auto [offset, length] : runs) {
    const auto* from = reinterpret_cast<const uint8_t*>(row) + offset;
    auto* next = reinterpret_cast<uint8_t*>(to);
    int64_t at = 0;
    for (; at + kBytes <= length; at += kBytes)
      hn::StoreU(hn::LoadU(bytes, from + at) ^ hn::Set(bytes, flip), bytes,
                 next + at);
#if HWY_TARGET == HWY_AVX3
    if (at < length)
      hn::StoreU(
          hn::MaskedLoad(hn::FirstN(bytes, length - at), bytes, from + at) ^
              hn::Set(bytes, flip),
          bytes, next + at);
#else
    for (; at < length; ++at) next[at] = from[at] ^ flip;
#endif
    to += length;
  }
  return to;
}

int32_t SumBytes(const std::byte* row, int64_t count) {
  Words sums = SplatWord(0);
  for (int64_t at = 0; at < count; at += kLanes)
    sums += LoadBytes<uint8_t>(row + at, count - at);
  return hn::GetLane(hn::SumOfLanes(kIntegers, sums));
}

void PrepareAll(const NarrowRows& given) {
  if (given.arithmetic == Arithmetic::kBFloat16)
    return WithBFloat16Math([&]<typename Math>(Math)
                                HWY_ATTR { RoundRows<Math>(given); });
  const NarrowRows rows = given;  // A copy, which no store can change.
  for (int64_t r = 0; r < rows.count; ++r) {
    std::byte* to = rows.to + r * rows.pitch;
    std::byte* end = nullptr;
    if (rows.arithmetic == Arithmetic::kInt8) {
      end = QuantizeRow(rows.from[r], rows.runs, to, rows.terms[r]);
    } else {
      end = CopyRow(rows.from[r], rows.runs,
                    rows.type == DataType::kInt8 ? 0x80 : 0, to);
      if (rows.terms != nullptr) rows.terms[r].sum = SumBytes(to, end - to);
    }
    std::memset(end, 0, sizeof(int32_t));
  }
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(PrepareAll);

void PrepareRows(const NarrowRows& rows) {
  HWY_DYNAMIC_DISPATCH(PrepareAll)(rows);
}

}  // namespace inlay
#endif
