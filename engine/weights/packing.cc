#include "engine/weights/packing.h"

#include <algorithm>

#include "engine/geometry/nest.h"
#include "engine/geometry/tiling.h"
#include "engine/kernels/conv/winograd.h"
#include "engine/kernels/copy.h"
#include "engine/kernels/gemm/pack_weights.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

enum class Direction : uint8_t { kPack, kUnpack };

// Between the elements that `view` lists of `scattered`, and `dense`.
void CopyView(Direction direction, int size, std::byte* scattered,
              const View& view, std::byte* dense) {
  constexpr int64_t kTileElements = 64 << 10;  // As a raster's are.
  const View all = View::Dense(view.size());
  const bool packs = direction == Direction::kPack;
  const Tiling tiling = MakeTiling(
      *(packs ? Align({&all, &view}) : Align({&view, &all})), kTileElements);
  const std::byte* from = packs ? scattered : dense;
  std::byte* to = packs ? dense : scattered;
  ForEachTile(tiling, 0, tiling.count(),
              [&](int64_t rows, int64_t columns, const Cursor* at) {
                CopyBlock(size, rows, columns, from + at[1].offset() * size,
                          tiling.streams[1].strides, to + at[0].offset() * size,
                          tiling.streams[0].strides);
              });
}

// Each panel's columns pass through a small buffer, where they are dense.
absl::Status CopyPanels(Direction direction, DataType type, std::byte* source,
                        const PackedLayout& layout, std::byte* panel) {
  const auto& [view, kernel, depth, columns, winograd] = layout;
  const int size = SizeOf(type);
  const RowSplit rows = *SplitRows(view, columns);
  const RowSplit matrices = *SplitRows(rows.outer, depth);
  const int64_t stride = rows.inner.inner().stride;
  INLAY_ASSIGN_OR_RETURN(
      const Buffer buffer,
      Buffer::Allocate(depth * std::min<int64_t>(kernel->nr, columns) * size));
  for (int64_t matrix = 0; matrix < matrices.outer.size(); ++matrix) {
    for (int64_t column = 0; column < columns; column += kernel->nr) {
      const int64_t count = std::min<int64_t>(kernel->nr, columns - column);
      const View part = View(matrices.outer.At(matrix) + column * stride)
                            .Append(matrices.inner)
                            .Append(count, stride);
      const WeightColumns dense{.type = type,
                                .data = buffer.data(),
                                .strides = {count, 1},
                                .depth = depth,
                                .columns = count,
                                .width = RoundUp(count, kernel->lanes)};
      if (direction == Direction::kPack) {
        CopyView(direction, size, source, part, dense.data);
        PackWholePanel(*kernel, dense, panel);
      } else {
        kernel->pack_b->unpack(panel, dense);
        CopyView(direction, size, source, part, dense.data);
      }
      panel += kernel->PackedBytes(depth, count);
    }
  }
  return absl::OkStatus();
}

absl::Status AddWinogradParts(const Tensor& source, const PackedLayout& layout,
                              float* packed) {
  const int64_t channels = layout.depth / 9;
  const WinogradParts parts(*layout.kernel, channels, layout.columns);
  const int64_t panel = channels * layout.kernel->nr;
  for (int64_t done = 0, all = parts.points / 9; done < all; done += panel) {
    TransformKernels(packed + 9 * done, std::min(panel, all - done),
                     packed + parts.points + kWinogradPoints * done);
  }
  INLAY_ASSIGN_OR_RETURN(const Tensor taps, Pack(source, {layout.view}));
  FindShares(taps.data<float>(), channels, layout.columns,
             packed + parts.mean_shares, packed + parts.least_shares);
  return absl::OkStatus();
}

}  // namespace

int64_t PackedBytes(DataType type, const PackedLayout& layout) {
  const auto& [view, kernel, depth, columns, winograd] = layout;
  if (kernel == nullptr) return view.size() * SizeOf(type);
  if (winograd)
    return WinogradParts(*kernel, depth / 9, columns).end * SizeOf(type);
  return view.size() / (depth * columns) * kernel->PackedBytes(depth, columns);
}

absl::StatusOr<Tensor> Pack(const Tensor& source, const PackedLayout& layout) {
  auto* from = const_cast<std::byte*>(source.data());  // It is only read.
  if (layout.kernel == nullptr) {
    INLAY_ASSIGN_OR_RETURN(
        Tensor dense, Tensor::Allocate(source.type(), {layout.view.size()}));
    CopyView(Direction::kPack, SizeOf(source.type()), from, layout.view,
             dense.mutable_data());
    return dense;
  }
  INLAY_ASSIGN_OR_RETURN(
      Tensor packed,
      Tensor::Allocate(DataType::kUint8, {PackedBytes(source.type(), layout)}));
  INLAY_RETURN_IF_ERROR(CopyPanels(Direction::kPack, source.type(), from,
                                   layout, packed.mutable_data()));
  if (layout.winograd) {
    INLAY_RETURN_IF_ERROR(AddWinogradParts(
        source, layout, reinterpret_cast<float*>(packed.mutable_data())));
  }
  return packed;
}

absl::Status Unpack(const Tensor& packed, const PackedLayout& layout,
                    Tensor& source) {
  auto* from = const_cast<std::byte*>(packed.data());  // It is only read.
  if (layout.kernel != nullptr)
    return CopyPanels(Direction::kUnpack, source.type(), source.mutable_data(),
                      layout, from);
  CopyView(Direction::kUnpack, SizeOf(source.type()), source.mutable_data(),
           layout.view, from);
  return absl::OkStatus();
}

}  // namespace inlay
