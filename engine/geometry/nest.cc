#include "engine/geometry/nest.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "engine/tensor/sizes.h"

namespace inlay {

View Nest::Reordered(size_t index, IntSpan order) const {
  const Stream& stream = streams[index];
  View view(stream.offset);
  for (const int64_t loop : order) {
    view.Append(extents[loop], stream.strides[loop]);
  }
  return view;
}

void Nest::Reverse(size_t loop) {
  for (Stream& stream : streams) {
    stream.offset += stream.strides[loop] * (extents[loop] - 1);
    stream.strides[loop] = -stream.strides[loop];
  }
}

std::optional<Nest> Align(absl::Span<const View* const> views) {
  // Every view needs a loop to end wherever one of its axes does.
  Ints ends;
  for (const View* view : views) {
    int64_t inner = 1;
    for (size_t i = view->axes().size(); i-- > 0;) {
      inner *= view->axes()[i].extent;
      if (std::ranges::find(ends, inner) == ends.end()) ends.push_back(inner);
    }
  }
  std::ranges::sort(ends, std::greater());

  Nest nest;
  for (size_t i = 0; i < ends.size(); ++i) {
    const int64_t inner = i + 1 < ends.size() ? ends[i + 1] : 1;
    if (ends[i] % inner != 0) return std::nullopt;
    nest.extents.push_back(ends[i] / inner);
  }
  for (const View* view : views) {
    Ints strides(ends.size());
    size_t loop = ends.size();
    for (size_t i = view->axes().size(); i-- > 0;) {
      const Axis& axis = view->axes()[i];
      for (int64_t done = 1; done < axis.extent; done *= nest.extents[loop]) {
        strides[--loop] = axis.stride * done;
      }
    }
    nest.streams.push_back({view->offset(), std::move(strides)});
  }
  return nest;
}

Ints MemoryOrder(IntSpan strides) {
  Ints order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  Ints moving;
  for (const int64_t loop : order) {
    if (strides[loop] != 0) moving.push_back(loop);
  }
  std::ranges::sort(moving, {}, [&](int64_t loop) {
    return std::pair(-std::abs(strides[loop]), loop);
  });
  size_t next = 0;
  for (int64_t& loop : order) {
    if (strides[loop] != 0) loop = moving[next++];
  }
  return order;
}

Ints StridesInOrder(IntSpan extents, IntSpan order) {
  Ints strides(extents.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= extents[order[i]];
  }
  return strides;
}

}  // namespace inlay
