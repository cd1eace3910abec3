#include "engine/plan/placement.h"

#include <algorithm>
#include <numeric>

#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"
#include "inlay/shape.h"

namespace inlay {
namespace {

int64_t PeakLiveBytes(absl::Span<const Lifetime> buffers) {
  std::vector<int64_t> change;
  for (const auto& [bytes, first, last] : buffers) {
    if (std::ssize(change) < last + 2) change.resize(last + 2);
    change[first] += RoundUp(bytes, kAlignment);
    change[last + 1] -= RoundUp(bytes, kAlignment);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return change.empty() ? 0 : std::ranges::max(change);
}

}  // namespace

// Largest first, each in the lowest gap that is free for its whole life.
Placement Place(absl::Span<const Lifetime> buffers) {
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int i) { return std::pair(-buffers[i].bytes, i); });

  struct Placed {
    int64_t begin;
    int64_t end;
    int first;
    int last;
  };
  std::vector<Placed> placed;  // By `begin`.
  placed.reserve(buffers.size());
  Placement placement{std::vector<int64_t>(buffers.size())};
  for (const int i : order) {
    const Lifetime& buffer = buffers[i];
    const int64_t size = RoundUp(buffer.bytes, kAlignment);
    int64_t offset = 0;
    for (const Placed& other : placed) {
      if (other.begin >= offset + size) break;
      if (other.first <= buffer.last && buffer.first <= other.last) {
        offset = std::max(offset, other.end);
      }
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                  {offset, offset + size, buffer.first, buffer.last});
    placement.offsets[i] = offset;
    placement.arena_bytes = std::max(placement.arena_bytes, offset + size);
  }
  placement.peak_live_bytes = PeakLiveBytes(buffers);
  return placement;
}

}  // namespace inlay
