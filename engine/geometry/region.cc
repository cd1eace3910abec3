#include "engine/geometry/region.h"

#include "engine/geometry/nest.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// `other`, in the order in which `key` would count from 0 to count - 1.
std::optional<View> SortedBy(const View& key, const View& other,
                             int64_t count) {
  if (key.size() != count) return std::nullopt;
  if (key.IsDense(count)) return other;
  std::optional<Nest> nest = Align({&key, &other});
  if (!nest) return std::nullopt;
  for (size_t loop = 0; loop < nest->extents.size(); ++loop) {
    if (nest->streams[0].strides[loop] < 0) nest->Reverse(loop);
  }
  const Ints order = MemoryOrder(nest->streams[0].strides);
  if (!nest->Reordered(0, order).IsDense(count)) return std::nullopt;
  return nest->Reordered(1, order);
}

}  // namespace

std::optional<View> Destination(const Region& region, int64_t count) {
  return SortedBy(region.from, region.to, count);
}

std::optional<View> Origin(const Region& region, int64_t count) {
  return SortedBy(region.to, region.from, count);
}

}  // namespace inlay
