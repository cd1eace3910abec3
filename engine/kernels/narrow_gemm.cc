#include "engine/kernels/narrow_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/narrow_gemm.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int kPanelWidth = kTileVectors * kLanes;
constexpr int64_t kLineBytes = 64;

// Without its own instruction, a product needs registers for its operands'
// halves, and so has fewer rows.
template <bool kVnni>
constexpr int kTileRows = kVnni ? 6 : 4;

struct Pass {
  const int32_t* panel;
  int64_t words;
  const int32_t* starts;  // Of each column's sum.
  const char* prefetch;
  int64_t prefetch_step;
};

#define INLAY_FOR_TILE(r, v)                                  \
  _Pragma("GCC unroll 8") for (int r = 0; (r) < kRows; ++(r)) \
      _Pragma("GCC unroll 4") for (int v = 0; (v) < kVectors; ++(v))

// Leaves its sums in rows of a panel's width.
template <bool kVnni, int kRows, int kVectors>
void Tile(Pass& pass, const std::byte* const* rows, int32_t* results) {
  Words sums[kRows][kVectors];
  INLAY_FOR_TILE(r, v)
  sums[r][v] = hn::LoadU(kIntegers, pass.starts + v * kLanes);
  const std::byte* a[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) a[r] = rows[r];
  const int32_t* panel = pass.panel;
  const char* prefetch = pass.prefetch;
  const int64_t step = pass.prefetch_step;
  for (int64_t at = 0, end = 4 * pass.words; at < end; at += 4) {
    Words b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      b[v] = hn::LoadU(kIntegers, panel + v * kLanes);
    panel += kVectors * kLanes;
    __builtin_prefetch(prefetch, /*rw=*/0, /*locality=*/2);
    if (kVectors * kLanes > 16)
      __builtin_prefetch(prefetch + kLineBytes, /*rw=*/0, /*locality=*/2);
    prefetch += step;
    INLAY_FOR_TILE(r, v) {
      int32_t word = 0;
      std::memcpy(&word, a[r] + at, sizeof(word));
      sums[r][v] = AddQuadProducts<kVnni>(sums[r][v], SplatWord(word), b[v]);
    }
  }
  pass.prefetch = prefetch;
  INLAY_FOR_TILE(r, v)
  hn::StoreU(sums[r][v], kIntegers, results + r * kPanelWidth + v * kLanes);
}

#undef INLAY_FOR_TILE

using TileFunction = void (*)(Pass&, const std::byte* const*, int32_t*);

// By vectors, and then by rows.
template <bool kVnni, int... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> MakeTiles(
    std::integer_sequence<int, kIndex...> /*indices*/) {
  return {Tile<kVnni, kIndex % kTileRows<kVnni> + 1,
               kIndex / kTileRows<kVnni> + 1>...};
}

// With row zero z and column zero w, over a depth of K:
//
//   sum of (a - z)(b - w) = sum of a b - z (sum of b - K w) - w (sum of a)
struct Panel {
  Lander::Columns columns[kTileVectors];
  Words zeros[kTileVectors];
  Words centred_sums[kTileVectors];
  alignas(kLineBytes) int32_t starts[kPanelWidth];
};

enum class Sums : uint8_t { kAlike, kByRow, kByRowAndZero };

template <Sums kSums, bool kPlain, int kVectors>
void LandTile(const NarrowBlock& block, const Lander& shared,
              const Panel& panel, const int32_t* results, int64_t first,
              int64_t rows) {
  const Lander lander = shared;
  const int64_t start = block.column;
  const int64_t columns = block.columns;
  const ElementKernel activation = block.epilogue->activation;
  for (int64_t row = first; row < first + rows; ++row, results += kPanelWidth) {
    Vector scaled[kVectors];
    INLAY_FOR_VECTORS(v) {
      Words sums = hn::LoadU(kIntegers, results + v * kLanes);
      Vector scale = panel.columns[v].scale;
      const Vector bias = panel.columns[v].bias;
      if constexpr (kSums == Sums::kByRowAndZero)
        sums -= panel.zeros[v] * SplatWord(block.row_terms[row].sum);
      if constexpr (kSums == Sums::kByRowAndZero || kSums == Sums::kByRow) {
        sums -= panel.centred_sums[v] * SplatWord(block.row_terms[row].zero);
        scale *= Splat(block.row_terms[row].scale);
      }
      scaled[v] = lander.Scaled<kPlain>(sums, scale, bias);
    }
    std::byte* out = block.out[row];
    lander.Store<kPlain>(
        scaled, block.residual != nullptr ? block.residual[row] : nullptr, out,
        start, columns);
    if (!kPlain && activation != nullptr) {
      float* floats = reinterpret_cast<float*>(out) + start;
      activation(floats, nullptr, nullptr, floats, columns);
    }
  }
}

// Returns whether any column has a zero point.
bool Prepare(const NarrowBlock& block, const Lander& lander, int64_t vectors,
             Panel& panel) {
  const int32_t* trailer =
      block.panel + WordsFor(block.arithmetic, block.depth) * vectors * kLanes;
  const Words offset =
      SplatWord(block.terms->weight_type == DataType::kUint8 ? 128 : 0);
  bool has_zeros = false;
  for (int64_t v = 0; v < vectors; ++v) {
    const int64_t column = block.column + v * kLanes;
    const int64_t count = block.columns - v * kLanes;
    Lander::Columns& columns = panel.columns[v];
    columns = lander.ColumnsAt(*block.terms, column, count);
    if (block.arithmetic == Arithmetic::kInt8)
      columns.scale =
          Splat(block.epilogue->scale / block.epilogue->divisor) *
          FromBits(hn::LoadU(kIntegers, trailer + (vectors + v) * kLanes));
    panel.zeros[v] = WeightZeros(*block.terms, column, count) - offset;
    has_zeros |= !hn::AllTrue(kIntegers, panel.zeros[v] == SplatWord(0));
    panel.centred_sums[v] =
        hn::LoadU(kIntegers, trailer + v * kLanes) -
        panel.zeros[v] * SplatWord(static_cast<int32_t>(block.depth));
    hn::Store(columns.sum_bias -
                  panel.centred_sums[v] *
                      SplatWord(block.alike ? block.row_terms->zero : 0),
              kIntegers, panel.starts + v * kLanes);
  }
  return has_zeros;
}

template <int kVectors = kTileVectors>
auto ChooseLanding(const NarrowBlock& block, bool plain, bool has_zeros) {
  if constexpr (kVectors > 1) {
    if (block.columns <= int64_t{kVectors - 1} * kLanes)
      return ChooseLanding<kVectors - 1>(block, plain, has_zeros);
  }
  using enum Sums;
  if (block.alike)
    return plain ? LandTile<kAlike, true, kVectors>
                 : LandTile<kAlike, false, kVectors>;
  return has_zeros ? LandTile<kByRowAndZero, false, kVectors>
                   : LandTile<kByRow, false, kVectors>;
}

template <bool kVnni>
void Multiply(const NarrowBlock& block) {
  static constexpr auto kTiles = MakeTiles<kVnni>(
      std::make_integer_sequence<int, kTileRows<kVnni> * kTileVectors>());
  const int64_t vectors = (block.columns + kLanes - 1) / kLanes;
  const Lander lander(*block.landing, *block.epilogue,
                      block.residual != nullptr);
  Panel panel{};  // An implicit constructor would lack the SIMD target.
  const auto land = ChooseLanding(block, lander.plain(),
                                  Prepare(block, lander, vectors, panel));

  const int64_t tiles = (block.rows + kTileRows<kVnni> - 1) / kTileRows<kVnni>;
  Pass pass{block.panel, WordsFor(block.arithmetic, block.depth), panel.starts,
            reinterpret_cast<const char*>(block.panel), 0};
  if (!block.upcoming.empty()) {
    pass.prefetch = reinterpret_cast<const char*>(block.upcoming.data());
    pass.prefetch_step = std::min<int64_t>(
        2 * kLineBytes,
        4 * std::ssize(block.upcoming) / (tiles * pass.words) + 1);
  }
  alignas(kLineBytes) int32_t results[kTileRows<kVnni> * kPanelWidth];
  // Tiles differ by at most one row, so that none is left thin and slow.
  const int64_t least = block.rows / tiles;
  const int64_t taller = block.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least + (tile < taller ? 1 : 0);
    kTiles[(vectors - 1) * kTileRows<kVnni> + rows - 1](pass, block.a + row,
                                                        results);
    land(block, lander, panel, results, row, rows);
    row += rows;
  }
}

void MultiplyNarrow(const NarrowBlock& block) {
#if HWY_TARGET == HWY_AVX3
  if (HasVnni()) return Multiply<true>(block);
#endif
  Multiply<false>(block);
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(MultiplyNarrow);

void NarrowGemm(const NarrowBlock& block) {
  HWY_DYNAMIC_DISPATCH(MultiplyNarrow)(block);
}

}  // namespace inlay
#endif
