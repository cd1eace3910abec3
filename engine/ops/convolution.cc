// Convolution and pooling, in any number of spatial axes. Both are computed
// channels-last, and their result is a view of that.
#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "engine/ops/product.h"
#include "engine/ops/registry.h"
#include "engine/ops/windows.h"

namespace inlay {
namespace {

absl::Status SetChannelsFirst(Op& op, const Value& x) {
  return op.SetOutput(
      MoveAxis(op, op.Cast(x, op.input(0).type), x.rank() - 1, 1));
}

// [pixels, taps, channels].
Reading ReadWindows(const Windows& windows, int64_t channels,
                    View outer = View()) {
  outer.Append(windows.pixels).Append(windows.taps).Append(channels, 1);
  return {windows.source, std::move(outer)};
}

// `weights` are [filters, channels per group, kernel...].
Value Convolve(Op& op, const Windows& windows, const Value& weights,
               int64_t groups, Shape shape) {
  const int64_t taps = windows.taps.size();
  const int64_t inputs = weights.shape[1];
  const int64_t filters = weights.shape[0] / groups;
  if (groups > 1 && inputs == 1 && filters == 1) {
    return op.Window({taps, groups}, ReadWindows(windows, groups),
                     {weights, View(0, {taps, groups}, {1, taps})},
                     std::move(shape));
  }
  const int64_t depth = taps * inputs;
  return op.MatMul({groups, depth, filters},
                   ReadWindows(windows, inputs, View().Append(groups, inputs)),
                   {weights, View(0, {groups, taps, inputs, filters},
                                  {filters * depth, 1, taps, depth})},
                   std::move(shape),
                   View(0, {groups, windows.pixels.size(), filters},
                        {filters, groups * filters, 1}));
}

absl::Status Conv(Op& op) {
  const Value x = ProductOperand(op, 0);
  const Value weights = ProductOperand(op, 1);
  INLAY_RETURN_IF_ERROR(op.status());
  const int64_t groups = op.Int("group", 1);
  if (x.rank() < 3 || weights.rank() != x.rank() || weights.size() == 0 ||
      groups < 1 || weights.shape[0] % groups != 0 ||
      x.shape[1] != weights.shape[1] * groups) {
    return Invalid("cannot convolve ", ShapeString(x.shape), " with weights ",
                   ShapeString(weights.shape), " in ", groups, " groups");
  }
  const Ints kernel(weights.shape.begin() + 2, weights.shape.end());
  if (op.IntList("kernel_shape", kernel) != kernel) {
    return Invalid("kernel_shape ", ShapeString(op.IntList("kernel_shape")),
                   " does not match weights ", ShapeString(weights.shape));
  }
  INLAY_ASSIGN_OR_RETURN(const WindowAxes axes, ReadWindowAxes(op, kernel));
  Shape shape = ChannelsLastShape(x.shape[0], axes, weights.shape[0]);
  const Windows windows = MakeWindows(op, x, axes, 0);
  if (!op.Admit(x.type, shape))
    return SetChannelsFirst(op, op.Empty(x.type, shape));

  if (MultiplySizes(ElementCount(shape), CountBetween(weights.shape, 1)) >
      kMaxElements) {
    return Invalid("the convolution is over the limit of 2^56 multiplications");
  }

  Value result = Convolve(op, windows, weights, groups, std::move(shape));
  if (op.has_input(2)) {
    const Value bias = ProductOperand(op, 2);
    if (bias.shape != Shape{weights.shape[0]}) {
      return Invalid("expected a bias of shape [", weights.shape[0], "], got ",
                     ShapeString(bias.shape));
    }
    result = op.Map(MapOp::kAdd, {result, bias});
  }
  return SetChannelsFirst(op, result);
}

Value Pool(Op& op, const Value& x, const WindowAxes& axes, ReduceOp reduce,
           double fill) {
  const Windows windows = MakeWindows(op, x, axes, fill);
  Shape shape = ChannelsLastShape(x.shape[0], axes, x.shape[1]);
  if (!op.Admit(x.type, shape)) return op.Empty(x.type, shape);
  View view = windows.pixels;
  view.Append(x.shape[1], 1).Append(windows.taps);
  return op.Reduce(reduce, {windows.source, std::move(view)}, std::move(shape));
}

absl::Status MaxPool(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const WindowAxes axes,
                         ReadWindowAxes(op, op.IntList("kernel_shape")));
  return SetChannelsFirst(op, Pool(op, op.input(0), axes, ReduceOp::kMax,
                                   -std::numeric_limits<double>::infinity()));
}

// How many taps of each window along one axis count towards its mean.
std::vector<float> TapCounts(const WindowAxis& axis, bool count_padding) {
  const int64_t low = count_padding ? 0 : axis.before;
  const int64_t high =
      axis.before + axis.length + (count_padding ? axis.after : 0);
  std::vector<float> counts;
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const auto taps_below = [&](int64_t bound) {
      const int64_t room = std::max<int64_t>(bound - i * axis.stride, 0);
      return std::min(axis.kernel, CeilDiv(room, axis.dilation));
    };
    counts.push_back(static_cast<float>(taps_below(high) - taps_below(low)));
  }
  return counts;
}

absl::Status AveragePool(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const WindowAxes axes,
                         ReadWindowAxes(op, op.IntList("kernel_shape")));
  const Value x = ProductOperand(op, 0);
  const Value sums = Pool(op, x, axes, ReduceOp::kSum, 0);
  if (sums.size() == 0) return SetChannelsFirst(op, sums);

  // The divisor is a product over the axes, most often of constants.
  double uniform = 1;
  std::vector<Value> varying;
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::vector<float> counts =
        TapCounts(axes[i], op.Int("count_include_pad") != 0);
    if (std::ranges::count(counts, counts[0]) == std::ssize(counts)) {
      uniform *= counts[0];
      continue;
    }
    Shape shape(axes.size() + 1 - i, 1);
    shape[0] = std::ssize(counts);
    varying.push_back(op.Constant(Tensor::Of<float>(std::move(shape), counts)));
  }
  Value divisor = op.Scalar(x.type, uniform);
  for (const Value& counts : varying) {
    divisor = op.Map(MapOp::kMul, {divisor, counts});
  }
  return SetChannelsFirst(op, op.Map(MapOp::kDiv, {sums, divisor}));
}

constexpr OpDef kOps[] = {
    {"AveragePool", "x",
     "auto_pad:string ceil_mode:int count_include_pad:int dilations:ints "
     "kernel_shape:ints! pads:ints strides:ints",
     AveragePool},
    {"Conv", "xx|x",
     "auto_pad:string dilations:ints group:int kernel_shape:ints pads:ints "
     "strides:ints",
     Conv},
    // "storage_order" applies only to the second output, which is refused.
    {"MaxPool", "x",
     "auto_pad:string ceil_mode:int dilations:ints kernel_shape:ints! "
     "pads:ints "
     "storage_order:int strides:ints",
     MaxPool},
};

}  // namespace

absl::Span<const OpDef> ConvolutionOps() { return kOps; }

}  // namespace inlay
