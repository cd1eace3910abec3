// Finds where the rows of products start.
#ifndef ENGINE_EXEC_PRODUCT_ROWS_H_
#define ENGINE_EXEC_PRODUCT_ROWS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/exec/matmul.h"

namespace inlay {

// Rows [first, first + count) of `view`, whose offsets are `size` of T each.
template <typename T, typename Pointer>
void ListStarts(T* base, int64_t size, const View& view, int64_t first,
                int64_t count, Pointer* starts) {
  const Axis line = view.inner();
  for (int64_t row = first, end = first + count; row < end;) {
    T* start = base + view.At(row) * size;
    const int64_t run = std::min(end - row, line.extent - row % line.extent);
    for (int64_t i = 0; i < run; ++i)
      *starts++ = reinterpret_cast<Pointer>(start + i * line.stride * size);
    row += run;
  }
}

// Rows [skipped, skipped + count) of `range`, if it is present.
template <typename Pointer>
void ListStarts(RowRange range, int64_t skipped, int64_t count,
                Pointer* starts) {
  if (range.base != nullptr)
    ListStarts(range.base, 1, *range.starts, range.first + skipped, count,
               starts);
}

// Some rows of one group, which go from `place` on in a block's lists.
struct GroupRows {
  template <typename Pointer>
  void List(Access RowGroup::* operand, int element_size,
            Pointer* block) const {
    const auto& [buffer, view] = group.*operand;
    if (buffer != kNoBuffer)
      ListStarts(product.frame.data(buffer), element_size, view, first, count,
                 block + place);
  }

  const Product& product;
  const RowGroup& group;
  int64_t first;
  int64_t count;
  int64_t place;
};

// Visits rows [begin, end) of one matrix, numbered through the products' groups
// in turn.
template <typename Visitor>
void ForEachGroup(absl::Span<const Product> products, int64_t matrix,
                  int64_t begin, int64_t end, Visitor visit) {
  int64_t passed = 0;
  for (const Product& product : products) {
    for (const RowGroup& group : product.command->groups) {
      const int64_t size = group.out.view.size() / product.command->batch;
      const int64_t first = std::max(begin, passed);
      const int64_t count = std::min(end, passed + size) - first;
      if (count > 0)
        visit(GroupRows{product, group, matrix * size + first - passed, count,
                        first - begin});
      passed += size;
    }
  }
}

}  // namespace inlay

#endif  // ENGINE_EXEC_PRODUCT_ROWS_H_
