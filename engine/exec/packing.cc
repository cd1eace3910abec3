#include "engine/exec/packing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/exec/raster.h"
#include "engine/kernels/gemm.h"
#include "engine/kernels/winograd.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// From the source, as buffer 0, to the packed tensor.
std::vector<Region> RegionsOf(const Packing& packing) {
  const auto& [view, depth, columns, winograd] = packing;
  if (columns == 0) return {{0, view, View::Dense(view.size())}};

  const GemmLayout layout = GetGemmLayout();
  const RowSplit split = *SplitRows(view, columns);
  const int64_t stride = split.inner.inner().stride;
  const int64_t matrices = split.outer.size() / depth;
  std::vector<Region> regions;
  const auto add_panels = [&](int64_t first, int64_t panels, int64_t width) {
    if (panels * width == 0) return;
    const int64_t padded = RoundUp(width, layout.lanes);
    View from = split.outer;
    from.Append(View(first * stride).Append(panels * width, stride));
    regions.push_back(
        {0, std::move(from),
         View(first * depth, {matrices, depth, panels, width},
              {PackedMatrixSize(depth, columns), padded, depth * padded, 1})});
  };
  const int64_t rest = columns % layout.panel_width;
  add_panels(0, columns / layout.panel_width, layout.panel_width);
  add_panels(columns - rest, 1, rest);
  return regions;
}

void Copy(const std::vector<Region>& regions, const Tensor& from, Tensor& to) {
  const std::array<std::byte*, 2> buffers = {
      const_cast<std::byte*>(from.data()), to.mutable_data()};
  Execute(MakeRaster(SizeOf(from.type()), regions, 1), Frame(buffers, nullptr));
}

}  // namespace

int64_t PackedMatrixSize(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, GetGemmLayout().lanes);
}

int64_t PackedSize(const Packing& packing) {
  const auto& [view, depth, columns, winograd] = packing;
  if (columns == 0) return view.size();
  if (winograd) return PackedMatrixSize(depth / 9 * kWinogradPoints, columns);
  return view.size() / (depth * columns) * PackedMatrixSize(depth, columns);
}

absl::StatusOr<Tensor> Pack(const Tensor& source, const Packing& packing) {
  const int64_t size = PackedSize(packing);
  INLAY_ASSIGN_OR_RETURN(Tensor packed,
                         Tensor::Allocate(source.type(), {size}));
  if (packing.winograd) {
    INLAY_ASSIGN_OR_RETURN(
        const Tensor taps,
        Pack(source, {packing.view, packing.depth, packing.columns}));
    const int64_t panel = packing.depth / 9 * GetGemmLayout().panel_width;
    for (int64_t done = 0, all = taps.size() / 9; done < all; done += panel) {
      TransformKernels(taps.data<float>() + 9 * done,
                       std::min(panel, all - done),
                       packed.mutable_data<float>() + kWinogradPoints * done);
    }
    return packed;
  }
  if (size != packing.view.size()) {
    std::memset(packed.mutable_data(), 0, packed.byte_size());
  }
  Copy(RegionsOf(packing), source, packed);
  return packed;
}

void Unpack(const Tensor& packed, const Packing& packing, Tensor& source) {
  std::vector<Region> regions = RegionsOf(packing);
  for (Region& region : regions) std::swap(region.from, region.to);
  Copy(regions, packed, source);
}

}  // namespace inlay
