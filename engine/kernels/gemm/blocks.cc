// The products of weights that are quantised by blocks: in float32, or in int8
// with each block of a row quantised by its own largest magnitude.
#include "engine/kernels/gemm/blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/gemm/blocks.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/gemm/float_tiles-inl.h"
#include "engine/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

namespace {

constexpr int kBlockGroups = kBlockDepth / kGroupBytes;

HWY_INLINE Vector FloatsAt(const std::byte* from) {
  return LoadAll(reinterpret_cast<const float*>(from));
}

// The levels of one group of depths, for a vector of columns.
template <int kBits>
HWY_INLINE Int32s LevelsAt(const std::byte* block, int64_t width, int group,
                           int64_t column) {
  const Int32s bytes =
      BitsOf(FloatsAt(block + (group % kBits * width + column) * kGroupBytes));
  if (kBits == 8) return bytes;
  return (group < kBits ? bytes : hn::ShiftRight<4>(bytes)) &
         SplatInt32(0x0F0F0F0F);
}

template <int kBits>
HWY_INLINE Vector ScalesAt(const std::byte* block, int64_t width,
                           int64_t column) {
  return FloatsAt(block + BlockScalesAt(kBits) * width +
                  column * int64_t{sizeof(float)});
}

template <int kBits>
HWY_INLINE Int32s ZerosAt(const std::byte* block, int64_t width,
                          int64_t column) {
  return Load8Bit<uint8_t>(block + BlockZerosAt(kBits) * width + column,
                           kLanes);
}

template <int kBits>
void WidenAndMultiply(const GemmBlock& block) {
  const int64_t width = RoundUp(block.columns, kLanes);
  alignas(kLineBytes) float panel[GemmBlocking::kMaxDepth * kPanelWidth];
  const std::byte* from = block.panel;
  for (int64_t first = 0, depth = block.depth(); first < depth;
       first += kBlockDepth, from += BlockBytes(kBits) * width) {
    for (int64_t c = 0; c < width; c += kLanes) {
      const Vector scales = ScalesAt<kBits>(from, width, c);
      const Int32s zeros = ZerosAt<kBits>(from, width, c);
      float* to = panel + first * width + c;
      for (int group = 0; group < kBlockGroups; ++group) {
        Int32s levels = LevelsAt<kBits>(from, width, group, c);
#pragma GCC unroll 4
        for (int k = 0; k < kGroupBytes; ++k, to += width) {
          StoreAll(ToFloats((levels & SplatInt32(0xFF)) - zeros) * scales, to);
          levels = hn::ShiftRight<8>(levels);
        }
      }
    }
  }
  GemmBlock widened = block;
  widened.panel = reinterpret_cast<const std::byte*>(panel);
  MultiplyFloat32(widened);
}

void QuantizeBlock(const float* values, RowOfBlock& block) {
  Int32s widest = SplatInt32(0);  // By its bits, NaN is the largest.
  for (int k = 0; k < kBlockDepth; k += kLanes)
    widest = hn::Max(widest, BitsOf(hn::Abs(LoadAll(values + k))));
  const float scale =
      hn::GetLane(FromBits(hn::MaxOfLanes(kIntegers, widest))) / 127;
  const bool is_normal = std::isnormal(scale);
  const Vector to_levels = Splat(is_normal ? 1 / scale : 0);
  Int32s sums = SplatInt32(0);
  for (int k = 0; k < kBlockDepth; k += kLanes) {
    const Int32s levels = BitsOf(ToLevels(LoadAll(values + k) * to_levels,
                                          Splat(-127), Splat(127))) -
                          BitsOf(Splat(kToInteger));
    Store8Bit(levels, block.levels + k, kLanes);
    sums += levels;
  }
  block.scale = std::isfinite(scale) ? scale : NAN;
  block.minus_sum = -hn::GetLane(hn::SumOfLanes(kIntegers, sums));
}

// Without a Dot, a block's sums of 4-bit levels can stay in int16: 8 groups of
// 2 products of at most 15 x 127.
template <int kBits, Dot kDot>
constexpr bool kSumsInt16s =
    HWY_TARGET <= HWY_AVX2 && kBits == 4 && kDot == Dot::kNone;

template <int kBits, Dot kDot>
HWY_INLINE Int32s AddGroup(Int32s sum, Int32s weights, Int32s row) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (kSumsInt16s<kBits, kDot>) {
    const hn::Repartition<int16_t, Floats> halves;
    Int32s result = hn::BitCast(
        kIntegers, hn::BitCast(halves, sum) +
                       hn::BitCast(halves, SaturatedPairSums(weights, row)));
    asm("" : "+v"(result.raw));  // Or the sums are reordered, and spill.
    return result;
  }
#endif
  return AddQuadProducts<kDot>(sum, weights, row);
}

// A tile of one block's products, less those of the zero points.
template <int kBits, Dot kDot, int kRows, int kVectors>
HWY_INLINE void SumBlock(const std::byte* panel, int64_t width, int64_t column,
                         const RowOfBlock* const (&rows)[kRows],
                         Int32s (&sums)[kRows][kVectors]) {
  INLAY_FOR_TILE(r, v) sums[r][v] = SplatInt32(0);
#pragma GCC unroll 8
  for (int group = 0; group < kBlockGroups; ++group) {
    Int32s weights[kVectors];
    INLAY_FOR_VECTORS(v) {
      weights[v] =
          LevelsAt<kBits>(panel, width, group, column + int64_t{v} * kLanes);
    }
    INLAY_FOR_TILE(r, v) {
      int32_t levels = 0;
      std::memcpy(&levels, rows[r]->levels + group * kGroupBytes, kGroupBytes);
      sums[r][v] =
          AddGroup<kBits, kDot>(sums[r][v], weights[v], SplatInt32(levels));
    }
    asm("" ::: "memory");  // Or loads are kept for the high nibbles, and spill.
  }
  INLAY_FOR_TILE(r, v) {
    if (kSumsInt16s<kBits, kDot>)
      sums[r][v] = AddInt16s(SplatInt32(0), sums[r][v]);
    sums[r][v] = AddPairProducts < kDot ==
                 Dot::kMixed > (sums[r][v],
                                ZerosAt<kBits>(panel, width,
                                               column + int64_t{v} * kLanes),
                                SplatInt32(rows[r]->minus_sum));
  }
}

template <int kBits, Dot kDot, int kRows, int kVectors>
void BlockTile(const GemmBlock& block, int64_t row, int64_t column) {
  // About what arrives from memory in the time that a load takes.
  constexpr int64_t kFetchDistance = 4096;
  const int64_t width =
      kVectors == kTileVectors ? kPanelWidth : RoundUp(block.columns, kLanes);
  const RowOfBlock* rows[kRows];
  for (int r = 0; r < kRows; ++r)
    rows[r] = reinterpret_cast<const RowOfBlock*>(block.a[row + r]);
  Vector totals[kRows][kVectors];
  INLAY_FOR_TILE(r, v) totals[r][v] = Splat(0);
  const std::byte* panel = block.panel;
  for (int64_t left = block.depth(); left > 0; left -= kBlockDepth) {
    for (int64_t at = 0; row == 0 && at < BlockBytes(kBits) * width;
         at += kLineBytes)
      __builtin_prefetch(panel + kFetchDistance + at);
    Int32s sums[kRows][kVectors];
    SumBlock<kBits, kDot>(panel, width, column, rows, sums);
    INLAY_FOR_TILE(r, v) {
      const Vector scales =
          ScalesAt<kBits>(panel, width, column + int64_t{v} * kLanes) *
          Splat(rows[r]->scale);
      totals[r][v] = hn::MulAdd(ToFloats(sums[r][v]), scales, totals[r][v]);
    }
    panel += BlockBytes(kBits) * width;
    for (int r = 0; r < kRows; ++r) ++rows[r];
  }
  INLAY_FOR_TILE(r, v) {
    const int64_t first = column + int64_t{v} * kLanes;
    StoreUpTo(totals[r][v], OutOf(block, row + r) + first,
              block.columns - first);
  }
}

template <int kBits, Dot kDot>
void MultiplyBlocks(const GemmBlock& block) {
  static_assert(kBlockTileRows == 3);
  constexpr void (*kWhole[])(const GemmBlock&, int64_t, int64_t) = {
      BlockTile<kBits, kDot, 1, kTileVectors>,
      BlockTile<kBits, kDot, 2, kTileVectors>,
      BlockTile<kBits, kDot, 3, kTileVectors>};
  for (int64_t row = 0; row < block.rows; row += kBlockTileRows) {
    const int64_t rows = std::min<int64_t>(kBlockTileRows, block.rows - row);
    if (block.columns > kPanelWidth - kLanes) {
      kWhole[rows - 1](block, row, 0);
      continue;
    }
    for (int64_t r = row; r < row + rows; ++r) {
      for (int64_t c = 0; c < block.columns; c += kLanes)
        BlockTile<kBits, kDot, 1, 1>(block, r, c);
    }
  }
  ApplyEpilogueToRows(block, 0, block.rows);
  if (block.epilogue->activation != nullptr) ActivateRows(block, 0, block.rows);
}

}  // namespace

void MultiplyInt4Weights(const GemmBlock& block) { WidenAndMultiply<4>(block); }
void MultiplyInt8Weights(const GemmBlock& block) { WidenAndMultiply<8>(block); }

void QuantizeRowsByBlocks(const GemmRows& rows) {
  for (int64_t r = 0; r < rows.count; ++r) {
    auto* block = reinterpret_cast<RowOfBlock*>(rows.to + r * rows.pitch);
    float pending[kBlockDepth];
    int64_t count = 0;
    for (const auto [offset, length] : rows.spans) {
      const float* from =
          reinterpret_cast<const float*>(rows.starts[r]) + offset;
      for (const float* end = from + length; from < end;) {
        if (count == 0 && end - from >= kBlockDepth) {
          QuantizeBlock(std::exchange(from, from + kBlockDepth), *block++);
          continue;
        }
        pending[count] = *from++;
        count = (count + 1) % kBlockDepth;
        if (count == 0) QuantizeBlock(pending, *block++);
      }
    }
    std::fill(pending + count, pending + kBlockDepth, 0.0F);
    if (count > 0) QuantizeBlock(pending, *block);
    rows.starts[r] = rows.to + r * rows.pitch;
  }
}

void MultiplyInt4Blocks(const GemmBlock& block) {
  MultiplyBlocks<4, Dot::kNone>(block);
}
void MultiplyInt8Blocks(const GemmBlock& block) {
  MultiplyBlocks<8, Dot::kNone>(block);
}

#if HWY_TARGET <= HWY_AVX2
void MultiplyInt4BlocksMixed(const GemmBlock& block) {
  MultiplyBlocks<4, Dot::kMixed>(block);
}
void MultiplyInt8BlocksMixed(const GemmBlock& block) {
  MultiplyBlocks<8, Dot::kMixed>(block);
}
#endif

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
