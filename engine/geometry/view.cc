#include "engine/geometry/view.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/tensor/sizes.h"

namespace inlay {

View::View(int64_t offset, IntSpan extents, IntSpan strides) : offset_(offset) {
  for (size_t i = 0; i < extents.size(); ++i) Append(extents[i], strides[i]);
}

View& View::Append(const View& inner) {
  offset_ += inner.offset_;
  for (const Axis& axis : inner.axes_) Append(axis.extent, axis.stride);
  return *this;
}

bool View::Broadcasts() const {
  return std::ranges::any_of(axes_,
                             [](const Axis& axis) { return axis.stride == 0; });
}

int64_t View::At(int64_t index) const {
  int64_t offset = offset_;
  for (size_t i = axes_.size(); i-- > 0 && index != 0;) {
    offset += index % axes_[i].extent * axes_[i].stride;
    index /= axes_[i].extent;
  }
  return offset;
}

View View::Scaled(int64_t factor) const {
  View result(offset_ * factor);
  for (const Axis& axis : axes_) {
    result.Append(axis.extent, axis.stride * factor);
  }
  return result;
}

std::string View::ToString() const {
  std::string text = absl::StrCat(offset_, "+");
  for (const Axis& axis : axes_) {
    absl::StrAppend(&text, "(", axis.extent, ":", axis.stride, ")");
  }
  return text;
}

std::optional<RowSplit> SplitRows(const View& view, int64_t length) {
  const Axes& axes = view.axes();
  // Whole axes go to the row from the back. Axis `cut` may be shared.
  size_t cut = axes.size();
  int64_t rest = length;
  while (rest > 1 && cut > 0 && rest % axes[cut - 1].extent == 0) {
    rest /= axes[--cut].extent;
  }
  if (rest > 1 && (cut == 0 || axes[cut - 1].extent % rest != 0)) {
    return std::nullopt;
  }
  RowSplit split{View(view.offset()), View()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [extent, stride] = axes[i];
    if (i + 1 == cut) {
      split.outer.Append(extent / rest, stride * rest);
      split.inner.Append(rest, stride);
    } else {
      (i < cut ? split.outer : split.inner).Append(extent, stride);
    }
  }
  return split;
}

std::optional<View> ContiguousRows(const View& view, int64_t length) {
  std::optional<RowSplit> split = SplitRows(view, length);
  if (!split || !split->inner.IsContiguous()) return std::nullopt;
  return std::move(split->outer);
}

std::optional<Matrices> SplitMatrices(const View& view, int64_t rows,
                                      int64_t columns) {
  const std::optional<RowSplit> lines = SplitRows(view, columns);
  if (!lines || lines->inner.axes().size() > 1) return std::nullopt;
  std::optional<RowSplit> matrices = SplitRows(lines->outer, rows);
  if (!matrices || matrices->inner.axes().size() > 1) return std::nullopt;
  return Matrices{std::move(matrices->outer), matrices->inner.inner().stride,
                  lines->inner.inner().stride};
}

Ints DenseStrides(IntSpan shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= shape[i];
  }
  return strides;
}

}  // namespace inlay
