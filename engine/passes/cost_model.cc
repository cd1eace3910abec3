#include "engine/passes/cost_model.h"

#include <algorithm>

#include "engine/exec/scratch.h"
#include "engine/kernels/conv/winograd.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// Blocks for a smaller cache would be too short to pay for their upkeep, and
// those for a larger would not fit a thread's scratch.
constexpr int64_t kLeastCacheBytes = 512 << 10;
constexpr int64_t kMostCacheBytes = sizeof(float) * kScratchFloats;

// With fewer tiles in a block, the weights would be read too often.
constexpr int64_t kLeastWinogradBlockTiles = 18;

// The scratch holds a block's pixels, and then for each tile and point, four
// cache lines of padding and the sums of a panel of at most 64 columns.
static_assert(std::max<int64_t>(kMostCacheBytes / 2 / sizeof(float),
                                kWinogradPoints* kLeastWinogradBlockTiles*
                                    kMaxWinogradChannels) +
                  kWinogradPoints * kMaxWinogradBlockTiles * (4 * 16 + 64) <=
              kScratchFloats);

}  // namespace

CostModel::CostModel(const CacheSizes& caches, int threads)
    : cache_bytes_(
          std::clamp(caches.level2, kLeastCacheBytes, kMostCacheBytes)),
      threads_(threads) {}

bool CostModel::LowPrecisionPays(NumberFormat format, int64_t depth,
                                 int64_t columns) {
  // A longer row of int8 could overflow its sum.
  constexpr int64_t kMostDepth = 1 << 16;
  // Below this, packing the rows costs more than the product saves.
  const int64_t least = format == NumberFormat::kDynamicInt8 ? 32 : 16;
  return std::min(depth, columns) >= least && depth <= kMostDepth;
}

bool CostModel::Float16WeightsPay(int64_t depth, int64_t columns) {
  // Smaller matrices are those of convolutions and of networks that stay
  // cached.
  constexpr int64_t kLeastWeights = 128 << 10;
  return depth * columns >= kLeastWeights;
}

bool CostModel::WinogradPays(int64_t height, int64_t width, int64_t channels,
                             int64_t filters) {
  // With fewer tiles, reading four times the weights takes longer than the
  // products that are saved. With fewer channels or filters, the transforms do.
  constexpr int64_t kLeastTiles = 12;
  constexpr int64_t kLeastChannels = 24;
  const int64_t tiles = WinogradTiles(height, width);
  return tiles >= kLeastTiles &&
         2 * tiles * kWinogradPoints <= 9 * height * width &&
         std::min(channels, filters) >= kLeastChannels &&
         channels <= kMaxWinogradChannels;
}

bool CostModel::FusedBlockPays(const PaddedImage& image,
                               int64_t channels) const {
  // Threads share a block by rows. Each reads all of its weights, and computes
  // its neighbours' edges again.
  constexpr int64_t kLeastRowsEach = 4;
  if (threads_ > 1 &&
      image.images * image.out_height < kLeastRowsEach * threads_)
    return false;
  // A smaller image gains nothing: it stays in the nearest caches whole.
  constexpr int64_t kLeastImageFloats = 32 << 10;
  const int64_t pitch = image.padded_width * channels;
  // With its output, the least tile must leave half of the scratch free.
  return image.height * pitch >= kLeastImageFloats &&
         (image.span + 1) * pitch <= kScratchFloats / 2;
}

GemmBlocking CostModel::Blocking(const GemmKernel& kernel, int64_t depth,
                                 int64_t columns, bool packed) const {
  // Weights are read once for each block of rows, so blocks are tall, unless
  // all the weights stay cached anyway. Short blocks then write their results,
  // and read their residuals, nearly in order.
  const int64_t row_bytes = kernel.RowBytes(depth);
  const bool cached =
      packed && kernel.PackedBytes(depth, columns) <= cache_bytes_ / 4;
  if (kernel.splits_depth()) {
    // A block of a panel is read once for each tile of rows, from the
    // second-level cache, while the next is fetched beside it.
    constexpr int64_t kShortRows = 48;
    return {.depth =
                RoundUp(CeilDiv(depth, CeilDiv(depth, GemmBlocking::kMaxDepth)),
                        kernel.pack_b->depth_step),
            .rows = cached ? kShortRows : GemmBlocking::kMaxRows,
            .weights_stay_cached = cached};
  }
  // Packed rows stay in the second-level cache, beside two panels.
  constexpr int64_t kShortPackedRows = 96;
  return {.depth = depth,
          .rows = std::clamp<int64_t>(
              cache_bytes_ / 4 / RoundUp(row_bytes, kAlignment), 1,
              cached ? kShortPackedRows : GemmBlocking::kMaxRows),
          .weights_stay_cached = cached};
}

// A block of tiles is transformed once, and fills half of the cache while every
// panel of the weights streams past it.
int64_t CostModel::WinogradBlockTiles(int64_t channels) const {
  const int64_t floats = cache_bytes_ / 2 / int64_t{sizeof(float)};
  return std::clamp(floats / kWinogradPoints / channels,
                    kLeastWinogradBlockTiles, kMaxWinogradBlockTiles);
}

// With the window's results, a tile fills three quarters of the cache.
int64_t CostModel::FusedBlockRows(const PaddedImage& image,
                                  int64_t channels) const {
  const int64_t floats = cache_bytes_ * 3 / 8 / int64_t{sizeof(float)};
  const int64_t padded_rows = floats / (image.padded_width * channels);
  return std::clamp<int64_t>((padded_rows - image.span) / image.stride + 1, 1,
                             image.out_height);
}

}  // namespace inlay
