#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "engine/kernels/gemm/blocks.h"

namespace inlay {
namespace {

struct WeightBlock {
  std::array<uint8_t, kBlockDepth> levels = {};
  float scale = 0;
  uint8_t zero = 0;
};

// The levels span the weights and 0. The scale is then fitted to the levels by
// least squares.
WeightBlock RoundBlock(const std::array<float, kBlockDepth>& weights,
                       float most) {
  float low = 0;
  float high = 0;
  float poison = 0;
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
    poison += weight * 0;
  }
  const float step = high / most - low / most;
  if (poison != 0) return {.scale = NAN};
  if (step < std::numeric_limits<float>::min()) return {};
  const float to_levels = 1 / step;
  const float zero = std::min(-low * to_levels + kToInteger - kToInteger, most);
  WeightBlock block{.zero = static_cast<uint8_t>(zero)};
  float along = 0;
  float squares = 0;
  for (int k = 0; k < kBlockDepth; ++k) {
    const float exact = weights[k] * to_levels;
    const float level =
        std::min(std::max(exact + kToInteger - kToInteger, -zero), most - zero);
    block.levels[k] = static_cast<uint8_t>(level + zero);
    along += level * exact;
    squares += level * level;
  }
  block.scale = squares > 0 ? along / squares * step : step;
  return block;
}

WeightBlock BlockOf(const WeightColumns& from, int64_t column, int64_t first,
                    int bits) {
  const int64_t count = std::min(kBlockDepth, from.depth - first);
  const int64_t start = first * from.strides.row + column * from.strides.column;
  const auto gather = [&]<typename T>(std::array<T, kBlockDepth>& to) {
    const T* next = reinterpret_cast<const T*>(from.data) + start;
    for (int64_t k = 0; k < count; ++k) to[k] = next[k * from.strides.row];
  };
  if (from.blocks == nullptr) {
    std::array<float, kBlockDepth> weights = {};
    gather(weights);
    return RoundBlock(weights, static_cast<float>((1 << bits) - 1));
  }
  const auto [scale, zero] =
      from.blocks[column * CeilDiv(from.depth, kBlockDepth) +
                  first / kBlockDepth];
  WeightBlock block{.scale = scale, .zero = zero};
  gather(block.levels);
  return block;
}

// Of the byte that holds a depth, within a block's rows of groups.
template <int kBits>
int64_t PlaceInBlock(int64_t k, int64_t column, int64_t width) {
  return (k / kGroupBytes % kBits * width + column) * kGroupBytes +
         k % kGroupBytes;
}

template <int kBits>
int64_t BlockedColumnBytes(int64_t depth) {
  return CeilDiv(depth, kBlockDepth) * BlockBytes(kBits);
}

template <int kBits>
void PackBlocks(const WeightColumns& from, std::byte* panel) {
  const int64_t width = from.width;
  if (width > from.columns)
    std::memset(panel, 0, BlockedColumnBytes<kBits>(from.depth) * width);
  for (int64_t first = 0; first < from.depth; first += kBlockDepth) {
    for (int64_t c = 0; c < from.columns; ++c) {
      auto [levels, scale, zero] = BlockOf(from, c, first, kBits);
      for (int k = 0; kBits == 4 && k < kBlockDepth / 2; ++k)
        levels[k] |= levels[k + kBlockDepth / 2] << 4;
      for (int64_t k = 0; k < BlockScalesAt(kBits); k += kGroupBytes)
        std::memcpy(panel + PlaceInBlock<kBits>(k, c, width), &levels[k],
                    kGroupBytes);
      std::memcpy(panel + BlockScalesAt(kBits) * width + c * sizeof(scale),
                  &scale, sizeof(scale));
      panel[BlockZerosAt(kBits) * width + c] = std::byte{zero};
    }
    panel += BlockBytes(kBits) * width;
  }
}

template <int kBits>
void ReadBlockedColumn(const std::byte* panel, int64_t width, int64_t column,
                       absl::Span<float> to) {
  for (int64_t k = 0; k < std::ssize(to); ++k) {
    const auto* block = reinterpret_cast<const uint8_t*>(panel) +
                        k / kBlockDepth * BlockBytes(kBits) * width;
    int level = block[PlaceInBlock<kBits>(k, column, width)];
    if (kBits == 4)
      level = k % kBlockDepth < kBlockDepth / 2 ? level & 15 : level >> 4;
    float scale = 0;
    std::memcpy(&scale,
                block + BlockScalesAt(kBits) * width + column * sizeof(scale),
                sizeof(scale));
    const int zero = block[BlockZerosAt(kBits) * width + column];
    to[k] = static_cast<float>(level - zero) * scale;
  }
}

template <int kBits>
constexpr WeightPacker kBlockPacker{.column_bytes = BlockedColumnBytes<kBits>,
                                    .pack = PackBlocks<kBits>,
                                    .read_column = ReadBlockedColumn<kBits>,
                                    .depth_step = kBlockDepth,
                                    .rounds = true};

}  // namespace

const WeightPacker kInt4BlockPacker = kBlockPacker<4>;
const WeightPacker kInt8BlockPacker = kBlockPacker<8>;

}  // namespace inlay
