// The tiles of the products whose sums are floats, compiled once per SIMD
// target. `Math` says how a group is multiplied.
#if defined(ENGINE_KERNELS_GEMM_FLOAT_TILES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_KERNELS_GEMM_FLOAT_TILES_INL_H_
#undef ENGINE_KERNELS_GEMM_FLOAT_TILES_INL_H_
#else
#define ENGINE_KERNELS_GEMM_FLOAT_TILES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "engine/kernels/bfloat16-inl.h"
#include "engine/kernels/epilogue-inl.h"
#include "engine/kernels/gemm/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {

// Thinner panels leave registers for more rows, which spread the loop's
// upkeep. Past eight, the rows' addresses no longer fit theirs.
inline constexpr int kTallRows = 8;
template <typename Math>
constexpr int RowsFor(int64_t vectors) {
  if (std::is_same_v<Math, SlowBFloat16Math>) return 1;  // It saves code.
  return vectors < kTileVectors ? kTallRows : kTileRows;
}

// Cache lines requested at each depth. Three tiles can then fetch as much as
// they read, which is what 16 rows need.
inline constexpr int kPrefetches = kPanelWidth > 16 ? 2 : 1;

// Enough to pay for a change of the denormal mode, and few enough to be cached.
inline constexpr int64_t kActivationRows = 24;

struct Prefetcher {
  const char* next;
  int64_t stride;  // Bytes per depth.
};

HWY_INLINE float* OutOf(const GemmBlock& block, int64_t row) {
  return reinterpret_cast<float*>(block.out[row]) + block.column;
}

HWY_INLINE const float* ResidualOf(const GemmBlock& block, int64_t row) {
  return reinterpret_cast<const float*>(block.residual[row]) + block.column;
}

template <typename Weight>
HWY_INLINE Vector LoadWeights(const Weight* from) {
  if constexpr (std::is_same_v<Weight, float>) {
    return LoadAll(from);
  } else {
    return hn::PromoteTo(kFloats,
                         hn::LoadU(hn::Rebind<Weight, Floats>(), from));
  }
}

// Returns whether it has applied the epilogue, which it does if `applies` and
// the residual allows.
template <typename Math, typename Weight, int kRows, int kVectors,
          bool kFetches>
bool Tile(const GemmBlock& block, int64_t row, bool applies,
          Prefetcher& prefetcher) {
  // How many columns vector v holds; only the last can be short.
  const auto width = [last = block.columns - int64_t{kVectors - 1} * kLanes](
                         int v) { return v + 1 < kVectors ? kLanes : last; };

  Vector sums[kRows][kVectors];
  if (block.resume) {
    INLAY_FOR_TILE(r, v) {
      sums[r][v] = LoadUpTo(OutOf(block, row + r) + v * kLanes, width(v));
    }
  } else {
    INLAY_FOR_TILE(r, v) sums[r][v] = Splat(0);
  }

  // The rows are far apart, so the hardware would not fetch them in time.
  if (!block.resume && !block.out_is_cached) {
    INLAY_FOR_TILE(r, v) {
      __builtin_prefetch(OutOf(block, row + r) + v * kLanes, /*rw=*/1);
    }
  }
  if (block.epilogue != nullptr && block.residual != nullptr) {
    INLAY_FOR_TILE(r, v) {
      __builtin_prefetch(ResidualOf(block, row + r) + v * kLanes);
    }
  }

  const auto* panel = reinterpret_cast<const Weight*>(block.panel);
  const char* prefetch = prefetcher.next;
  const int64_t prefetch_stride = prefetcher.stride;
  for (const GemmSpan& span : block.spans) {
    const float* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r)
      a[r] = reinterpret_cast<const float*>(block.a[row + r]) + span.offset;
#pragma GCC unroll 2
    for (int64_t k = 0; k < span.length; ++k) {
      Vector b[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) b[v] = LoadWeights(panel + v * kLanes);
      panel += kVectors * kLanes;
#pragma GCC unroll 2
      for (int line = 0; kFetches && line < kPrefetches; ++line) {
        __builtin_prefetch(prefetch + line * kLineBytes, /*rw=*/0,
                           /*locality=*/2);
      }
      if (kFetches) prefetch += prefetch_stride;
      INLAY_FOR_TILE(r, v) {
        sums[r][v] = Math::MulAdd(Splat(a[r][k]), b[v], sums[r][v]);
      }
    }
  }
  prefetcher.next = prefetch;

  if (applies && block.residual != nullptr) {
    TinyFinder tiny;
    INLAY_FOR_TILE(r, v) {
      tiny.See(LoadUpTo(ResidualOf(block, row + r) + v * kLanes, width(v)));
    }
    applies = !tiny.found();
    asm("" ::: "memory");  // Or the loads are kept, and the sums spill.
  }
  if (applies) {
    const Epilogue* epilogue = block.epilogue;
    if (block.bias != nullptr) {
      Vector bias[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        bias[v] = LoadUpTo(block.bias + block.column + v * kLanes, width(v));
      INLAY_FOR_TILE(r, v) sums[r][v] += bias[v];
    }
    if (block.residual != nullptr) {
      INLAY_FOR_TILE(r, v) {
        sums[r][v] +=
            LoadUpTo(ResidualOf(block, row + r) + v * kLanes, width(v));
      }
    }
    if (epilogue->clamps()) {
      INLAY_FOR_TILE(r, v) {
        sums[r][v] =
            Clamped(sums[r][v], Splat(epilogue->low), Splat(epilogue->high));
      }
    }
  }
  float* out[kRows];  // Copies, which no store can change.
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) out[r] = OutOf(block, row + r);
  if (width(kVectors - 1) == kLanes) {
    INLAY_FOR_TILE(r, v) StoreAll(sums[r][v], out[r] + v * kLanes);
  } else {
    INLAY_FOR_TILE(r, v) StoreUpTo(sums[r][v], out[r] + v * kLanes, width(v));
  }
  return applies;
}

using TileFunction = bool (*)(const GemmBlock&, int64_t, bool, Prefetcher&);

inline constexpr int kShapes = kTallRows * kTileVectors;

// To save code, 16-bit weights have tiles only for whole panels.
template <typename Math, typename Weight, int kIndex>
constexpr TileFunction TileAt() {
  constexpr bool kIsHalf = sizeof(Weight) < sizeof(float);
  constexpr int kVectors =
      kIsHalf ? kTileVectors : kIndex % kShapes / kTallRows + 1;
  return Tile < Math, Weight,
         std::min(kIndex % kTallRows + 1, RowsFor<Math>(kVectors)), kVectors,
         kIsHalf || kIndex >= kShapes > ;
}

// By whether it fetches ahead, then by vectors, then by rows.
template <typename Math, typename Weight, int... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> MakeTiles(
    std::integer_sequence<int, kIndex...> /*indices*/) {
  return {TileAt<Math, Weight, kIndex>()...};
}

inline const float* BiasOf(const GemmBlock& block) {
  return block.bias != nullptr ? block.bias + block.column : nullptr;
}

inline void ApplyEpilogueToRows(const GemmBlock& block, int64_t begin,
                                int64_t end) {
  const DenormalScope ieee(Denormals::kKeep);
  for (int64_t r = begin; r < end; ++r) {
    ApplyEpilogue(OutOf(block, r), block.columns,
                  FloatEpilogue(*block.epilogue), BiasOf(block),
                  block.residual != nullptr ? ResidualOf(block, r) : nullptr);
  }
}

inline void ActivateRows(const GemmBlock& block, int64_t begin, int64_t end) {
  const DenormalScope ieee(Denormals::kKeep);
  const Epilogue& epilogue = *block.epilogue;
  while (begin < end) {
    float* out = OutOf(block, begin);
    int64_t count = block.columns;
    // Rows that follow each other in memory take one call.
    for (++begin; begin < end && OutOf(block, begin) == out + count &&
                  epilogue.slopes.empty();
         ++begin)
      count += block.columns;
    epilogue.Activate(out, block.column, count);
  }
}

// The spans count groups, each of which is one float or two bfloat16.
template <typename Math, typename Weight = float>
void MultiplyFloats(const GemmBlock& block) {
  static constexpr auto kTiles =
      MakeTiles<Math, Weight>(std::make_integer_sequence<int, 2 * kShapes>());
  const int64_t vectors = (block.columns + kLanes - 1) / kLanes;
  const int64_t tiles =
      (block.rows + RowsFor<Math>(vectors) - 1) / RowsFor<Math>(vectors);

  const int64_t depth = block.depth();
  Prefetcher prefetcher{reinterpret_cast<const char*>(block.panel), 0};
  if (!block.upcoming.empty()) {
    const int64_t bytes = std::ssize(block.upcoming);
    prefetcher = {
        reinterpret_cast<const char*>(block.upcoming.data()),
        std::min(kPrefetches * kLineBytes, bytes / (tiles * depth) + 1)};
  }

  // Tiles differ by at most one row, so that none is left thin and slow.
  const int64_t least_rows = block.rows / tiles;
  const int64_t taller_tiles = block.rows % tiles;
  const Epilogue* epilogue = block.epilogue;
  const bool applies = epilogue != nullptr &&
                       IgnoresFlushing(*epilogue, BiasOf(block), block.columns);
  for (int64_t tile = 0, row = 0, activated = 0; tile < tiles; ++tile) {
    const int64_t rows = least_rows + (tile < taller_tiles ? 1 : 0);
    const bool applied = kTiles[(block.upcoming.empty() ? 0 : kShapes) +
                                (vectors - 1) * kTallRows + rows - 1](
        block, row, applies, prefetcher);
    if (epilogue != nullptr && !applied)
      ApplyEpilogueToRows(block, row, row + rows);
    row += rows;
    if (epilogue != nullptr && epilogue->activation != nullptr &&
        (row == block.rows || row - activated >= kActivationRows))
      ActivateRows(block, std::exchange(activated, row), row);
  }
}

}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_KERNELS_GEMM_FLOAT_TILES_INL_H_
