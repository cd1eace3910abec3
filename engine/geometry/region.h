// Regions: strided blocks of a source placed in a destination.
#ifndef ENGINE_GEOMETRY_REGION_H_
#define ENGINE_GEOMETRY_REGION_H_

#include <cstdint>
#include <optional>

#include "engine/geometry/view.h"

namespace inlay {

// The i-th element of `to` in the destination is the i-th element of `from` in
// source number `source`. Both views have the same, non-zero size, and `to`
// repeats no element.
//
// A virtual tensor is a list of regions that covers each of its elements
// exactly once. A fill is a region like any other, whose `from` repeats one
// element.
struct Region {
  int source = 0;
  View from;
  View to;
};

// If `region.from` visits each of the offsets 0 to `count` - 1 exactly once,
// returns where they go, in that order.
std::optional<View> Destination(const Region& region, int64_t count);

// The same for `region.to`, returning where they come from.
std::optional<View> Origin(const Region& region, int64_t count);

}  // namespace inlay

#endif  // ENGINE_GEOMETRY_REGION_H_
