#include "engine/kernels/gemm/pack_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "engine/kernels/copy.h"
#include "inlay/half.h"

namespace inlay {
namespace {

template <int kGroup, int kMoreRows>
int64_t ColumnBytes(int64_t depth) {
  return (CeilDiv(depth, kGroup) + kMoreRows) * kGroupBytes;
}

// Calls visit(element, column, place), where `place` counts a panel's elements,
// kGroup to a group.
template <typename T, int kGroup, typename Visitor>
void ForEachWeight(const WeightColumns& weights, Visitor visit) {
  const auto [type, data, strides, depth, columns, width, blocks] = weights;
  for (int64_t k = 0; k < depth; ++k) {
    T* row = reinterpret_cast<T*>(data) + k * strides.row;
    const int64_t first = k / kGroup * width * kGroup + k % kGroup;
    for (int64_t c = 0; c < columns; ++c)
      visit(row[c * strides.column], c, first + c * kGroup);
  }
}

void PackFloat32(const WeightColumns& from, std::byte* panel) {
  CopyBlock(sizeof(float), from.depth, from.columns, from.data, from.strides,
            panel, {from.width, 1});
}

void UnpackFloat32(const std::byte* panel, const WeightColumns& to) {
  CopyBlock(sizeof(float), to.depth, to.columns, panel, {to.width, 1}, to.data,
            to.strides);
}

int64_t Float16ColumnBytes(int64_t depth) {
  return depth * int64_t{sizeof(Float16)};
}

template <typename Half>
void PackHalves(const WeightColumns& from, std::byte* panel) {
  std::memset(panel, 0, Float16ColumnBytes(from.depth) * from.width);
  auto* packed = reinterpret_cast<Half*>(panel);
  ForEachWeight<float, 1>(from,
                          [&](float x, int64_t /*column*/, int64_t place) {
                            packed[place] = Half(x);
                          });
}

void UnpackFloat16(const std::byte* panel, const WeightColumns& to) {
  const auto* packed = reinterpret_cast<const Float16*>(panel);
  ForEachWeight<float, 1>(to, [&](float& x, int64_t /*column*/, int64_t place) {
    x = static_cast<float>(packed[place]);
  });
}

template <typename T, int kGroup>
void ReadFloatColumn(const std::byte* panel, int64_t width, int64_t column,
                     absl::Span<float> to) {
  const T* packed = reinterpret_cast<const T*>(panel) + column * kGroup;
  for (size_t k = 0; k < to.size(); ++k)
    to[k] =
        static_cast<float>(packed[k / kGroup * width * kGroup + k % kGroup]);
}

void PackBFloat16(const WeightColumns& from, std::byte* panel) {
  std::memset(panel, 0, ColumnBytes<2, 0>(from.depth) * from.width);
  ForEachWeight<float, 2>(
      from, [&](float x, int64_t /*column*/, int64_t place) {
        const BFloat16 rounded(x);
        std::memcpy(panel + place * sizeof(rounded), &rounded, sizeof(rounded));
      });
}

int32_t* SumsOf(const WeightColumns& weights, std::byte* panel) {
  return reinterpret_cast<int32_t*>(panel + ColumnBytes<4, 0>(weights.depth) *
                                                weights.width);
}

uint8_t FlipOf(const WeightColumns& weights) {
  return weights.type == DataType::kUint8 ? 0x80 : 0;
}

void PackInt8(const WeightColumns& from, std::byte* panel) {
  std::memset(panel, 0, ColumnBytes<4, 1>(from.depth) * from.width);
  auto* packed = reinterpret_cast<int8_t*>(panel);
  int32_t* sums = SumsOf(from, panel);
  ForEachWeight<uint8_t, 4>(
      from, [&, flip = FlipOf(from)](uint8_t x, int64_t c, int64_t place) {
        packed[place] = static_cast<int8_t>(x ^ flip);
        // Like the products' own sums, these wrap.
        sums[c] = static_cast<int32_t>(int64_t{sums[c]} + packed[place]);
      });
}

void UnpackInt8(const std::byte* panel, const WeightColumns& to) {
  ForEachWeight<uint8_t, 4>(
      to,
      [&, flip = FlipOf(to)](uint8_t& x, int64_t /*column*/, int64_t place) {
        x = static_cast<uint8_t>(panel[place]) ^ flip;
      });
}

void PackDynamicInt8(const WeightColumns& from, std::byte* panel) {
  std::memset(panel, 0, ColumnBytes<4, 2>(from.depth) * from.width);
  auto* packed = reinterpret_cast<int8_t*>(panel);
  int32_t* sums = SumsOf(from, panel);
  std::vector<float> largest(from.columns);
  ForEachWeight<float, 4>(from, [&](float x, int64_t c, int64_t /*place*/) {
    largest[c] = std::max(largest[c], std::isnan(x) ? INFINITY : std::abs(x));
  });
  std::vector<float> to_levels(from.columns);
  for (int64_t c = 0; c < from.columns; ++c) {
    const float scale = std::isfinite(largest[c]) ? largest[c] / 127 : NAN;
    std::memcpy(sums + from.width + c, &scale, sizeof(scale));
    if (scale >= std::numeric_limits<float>::min()) to_levels[c] = 1 / scale;
  }
  ForEachWeight<float, 4>(from, [&](float x, int64_t c, int64_t place) {
    if (to_levels[c] == 0) return;
    packed[place] =
        static_cast<int8_t>(x * to_levels[c] + kToInteger - kToInteger);
    sums[c] += packed[place];
  });
}

void UnpackDynamicInt8(const std::byte* panel, const WeightColumns& to) {
  const auto* scales = reinterpret_cast<const float*>(
      panel + ColumnBytes<4, 1>(to.depth) * to.width);
  ForEachWeight<float, 4>(to, [&](float& x, int64_t c, int64_t place) {
    x = static_cast<float>(static_cast<int8_t>(panel[place])) * scales[c];
  });
}

template <int kMoreRows>
int64_t LimitedColumnBytes(int64_t depth) {
  constexpr int64_t kLeastWidth = 8;
  return ColumnBytes<4, kMoreRows>(depth) +
         RoundUp(CeilDiv(CeilDiv(depth, 4), kLeastWidth), kGroupBytes);
}

template <auto kPack, int kMoreRows>
void PackWithLimits(const WeightColumns& from, std::byte* panel) {
  kPack(from, panel);
  const int64_t plain_bytes =
      ColumnBytes<4, kMoreRows>(from.depth) * from.width;
  auto* limits = reinterpret_cast<uint8_t*>(panel + plain_bytes);
  std::memset(
      limits, 0,
      LimitedColumnBytes<kMoreRows>(from.depth) * from.width - plain_bytes);
  const auto* pair = reinterpret_cast<const int8_t*>(panel);
  for (int64_t group = 0; group < CeilDiv(from.depth, 4); ++group) {
    // Weights of unlike signs sum to less, and cannot pass an int16 at all.
    int most = 1;
    for (int64_t i = 0; i < 2 * from.width; ++i, pair += 2)
      most = std::max(most, std::abs(pair[0] + pair[1]));
    limits[group] = std::min(INT16_MAX / most, UINT8_MAX);
  }
}

}  // namespace

void PackWholePanel(const GemmKernel& kernel, const WeightColumns& from,
                    std::byte* panel) {
  if (from.width > from.columns)
    std::memset(panel, 0, kernel.PackedBytes(from.depth, from.columns));
  kernel.pack_b->pack(from, panel);
}

const WeightPacker kFloat32Packer{.column_bytes = ColumnBytes<1, 0>,
                                  .pack = PackFloat32,
                                  .unpack = UnpackFloat32,
                                  .read_column = ReadFloatColumn<float, 1>,
                                  .depth_step = 1};
const WeightPacker kFloat16Packer{.column_bytes = Float16ColumnBytes,
                                  .pack = PackHalves<Float16>,
                                  .unpack = UnpackFloat16,
                                  .read_column = ReadFloatColumn<Float16, 1>,
                                  .depth_step = 1};
const WeightPacker kBFloat16WeightPacker{
    .column_bytes = Float16ColumnBytes,
    .pack = PackHalves<BFloat16>,
    .read_column = ReadFloatColumn<BFloat16, 1>,
    .depth_step = 1};
const WeightPacker kBFloat16Packer{.column_bytes = ColumnBytes<2, 0>,
                                   .pack = PackBFloat16,
                                   .read_column = ReadFloatColumn<BFloat16, 2>,
                                   .rounds = true};
const WeightPacker kInt8Packer{
    .column_bytes = ColumnBytes<4, 1>, .pack = PackInt8, .unpack = UnpackInt8};
const WeightPacker kDynamicInt8Packer{.column_bytes = ColumnBytes<4, 2>,
                                      .pack = PackDynamicInt8,
                                      .unpack = UnpackDynamicInt8,
                                      .rounds = true};
const WeightPacker kLimitedInt8Packer{.column_bytes = LimitedColumnBytes<1>,
                                      .pack = PackWithLimits<PackInt8, 1>,
                                      .unpack = UnpackInt8};
const WeightPacker kLimitedDynamicInt8Packer{
    .column_bytes = LimitedColumnBytes<2>,
    .pack = PackWithLimits<PackDynamicInt8, 2>,
    .unpack = UnpackDynamicInt8,
    .rounds = true};

}  // namespace inlay
