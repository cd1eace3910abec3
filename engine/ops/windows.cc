#include "engine/ops/windows.h"

#include <algorithm>
#include <string>

namespace inlay {
namespace {

// With fewer channels than this, a kernel's row is read as one run of pixels.
constexpr int64_t kFewChannels = 16;
// Keeps the arithmetic on these attributes far from overflow.
constexpr int64_t kMaxSetting = int64_t{1} << 24;

absl::Status CheckList(const char* name, IntSpan list, size_t count,
                       int64_t least) {
  const auto fits = [&](int64_t n) { return n >= least && n <= kMaxSetting; };
  if (list.size() == count && std::ranges::all_of(list, fits)) {
    return absl::OkStatus();
  }
  return Invalid("expected ", name, " to be ", count, " numbers from ", least,
                 " to ", kMaxSetting, ", got ", ShapeString(list));
}

}  // namespace

absl::StatusOr<WindowAxes> ReadWindowAxes(Op& op, IntSpan kernel) {
  const Shape& shape = op.input(0).shape;
  if (shape.size() < 3) {
    return Invalid("expected an input of shape [batch, channels, ...], got ",
                   ShapeString(shape));
  }
  const size_t count = shape.size() - 2;
  const Ints strides = op.IntList("strides", Ints(count, 1));
  const Ints dilations = op.IntList("dilations", Ints(count, 1));
  const Ints pads = op.IntList("pads", Ints(2 * count, 0));
  INLAY_RETURN_IF_ERROR(CheckList("the kernel's shape", kernel, count, 1));
  INLAY_RETURN_IF_ERROR(CheckList("strides", strides, count, 1));
  INLAY_RETURN_IF_ERROR(CheckList("dilations", dilations, count, 1));
  INLAY_RETURN_IF_ERROR(CheckList("pads", pads, 2 * count, 0));
  const std::string mode = op.String("auto_pad", "NOTSET");

  WindowAxes axes;
  for (size_t i = 0; i < count; ++i) {
    WindowAxis axis{shape[i + 2], kernel[i], strides[i], dilations[i]};
    const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
    if (mode == "NOTSET") {
      axis.before = pads[i];
      axis.after = pads[i + count];
    } else if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const int64_t last =
          (CeilDiv(axis.length, axis.stride) - 1) * axis.stride;
      const int64_t total = std::max<int64_t>(last + span - axis.length, 0);
      axis.before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.after = total - axis.before;
    } else if (mode != "VALID") {
      return Invalid(
          "expected auto_pad NOTSET, SAME_UPPER, SAME_LOWER or VALID, got ",
          mode);
    }
    const int64_t room = axis.before + axis.length + axis.after - span;
    // In ceil mode a last window may hang over, if it starts before the
    // padding.
    const int64_t slack = op.Int("ceil_mode") != 0 ? axis.stride - 1 : 0;
    if (room + slack < 0 || axis.length == 0) {
      return Invalid("a window of ", span, " does not fit axis ", i + 2, " of ",
                     ShapeString(shape));
    }
    axis.outputs = (room + slack) / axis.stride + 1;
    if (slack > 0 &&
        (axis.outputs - 1) * axis.stride >= axis.before + axis.length) {
      --axis.outputs;
    }
    axis.overhang =
        std::max<int64_t>((axis.outputs - 1) * axis.stride - room, 0);
    axes.push_back(axis);
  }
  return axes;
}

Windows MakeWindows(Op& op, const Value& x, const WindowAxes& axes,
                    double fill) {
  Ints before(x.rank());
  Ints after(x.rank());
  int64_t elements = CountBetween(x.shape, 0, 2);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[i + 1] = axes[i].before;
    after[i + 1] = axes[i].after + axes[i].overhang;
    elements =
        MultiplySizes(elements, MultiplySizes(axes[i].outputs, axes[i].kernel));
  }
  if (elements > kMaxElements) {
    op.Fail(Invalid("the windows are over the limit of 2^56 elements"));
  }

  // The producer usually writes straight into the padded tensor, so that only
  // the border is left to fill.
  const Value last = MoveAxis(op, x, 1, x.rank() - 1);
  Windows windows{PadWith(op, last, before, after, op.Scalar(x.type, fill),
                          "windows need a padded, channels-last input")};
  if (!op.ok()) return windows;
  if (windows.source.shape == last.shape) {
    const int64_t channels = x.shape[1];
    const bool by_rows = channels < kFewChannels && axes.back().kernel > 1;
    windows.source =
        InRuns(op, last, by_rows ? channels * axes.back().length : channels,
               "windows need a channels-last input");
  }

  const Ints strides = DenseStrides(windows.source.shape);
  windows.pixels.Append(x.shape[0], strides[0]);
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    if (axis.outputs != 1) {
      windows.pixels.Append(axis.outputs, axis.stride * strides[i + 1]);
    }
    if (axis.kernel != 1) {
      windows.taps.Append(axis.kernel, axis.dilation * strides[i + 1]);
    }
  }
  return windows;
}

Shape ChannelsLastShape(int64_t batch, const WindowAxes& axes,
                        int64_t channels) {
  Shape shape = {batch};
  for (const WindowAxis& axis : axes) shape.push_back(axis.outputs);
  shape.push_back(channels);
  return shape;
}

}  // namespace inlay
