#include "engine/ops/convolution.h"

#include <algorithm>
#include <utility>

#include "engine/kernels/byte_depthwise.h"
#include "engine/ops/registry.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

bool AdmitConvolution(Op& op, DataType type, IntSpan shape, int64_t depth) {
  if (op.Admit(type, shape) &&
      MultiplySizes(ElementCount(shape), depth) > kMaxElements) {
    op.Fail(
        Invalid("the convolution is over the limit of 2^56 multiplications"));
  }
  return op.Admit(type, shape);
}

absl::Status Mismatch(const Value& x, const Value& weights, int64_t groups) {
  return Invalid("cannot convolve ", ShapeString(x.shape), " with weights ",
                 ShapeString(weights.shape), " in ", groups, " groups");
}

absl::Status Conv(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const Value result, Convolution(op));
  return op.SetOutput(ChannelsFirst(op, result));
}

// Spreads a kernel's taps `dilation` apart along `axis`, among `length` in all.
Value SpreadTaps(Op& op, const Value& weights, int axis, int64_t dilation,
                 int64_t length) {
  const Value zero = op.Scalar(weights.type, 0);
  const int64_t outer = CountBetween(weights.shape, 0, axis);
  const int64_t taps = weights.shape[axis];
  const int64_t inner = CountBetween(weights.shape, axis + 1);
  const Value gapped =
      PadWith(op, Reshape(op, weights, {outer * taps, 1, inner}), {0, 0, 0},
              {0, dilation - 1, 0}, zero);
  const int64_t kept = std::min(taps * dilation, length);
  const Value spread = Slice(
      op, Reshape(op, gapped, {outer, taps * dilation, inner}), 1, {0, kept});
  Shape shape = weights.shape;
  shape[axis] = length;
  return Reshape(
      op, PadWith(op, spread, {0, 0, 0}, {0, length - kept, 0}, zero), shape);
}

// Outputs whose places differ by multiples of the stride form a phase. Each
// phase is a plain convolution of the input with its own share of the taps, in
// reverse, so no zeros are put between the pixels.
Value ConvolveByPhases(Op& op, const Value& x, Value weights,
                       const WindowAxes& undone, int64_t groups) {
  const int64_t inputs = weights.shape[0] / groups;
  const int64_t filters = weights.shape[1];
  WindowAxes axes;
  Shape shape = {x.shape[0]};
  for (const WindowAxis& whole : undone) {
    WindowAxis axis{whole.outputs, whole.kernel, 1, whole.dilation};
    if (whole.stride > 1) {
      axis.kernel = CeilDiv(whole.span(), whole.stride);
      axis.dilation = 1;
      weights = SpreadTaps(op, weights, static_cast<int>(axes.size()) + 2,
                           whole.dilation, axis.kernel * whole.stride);
    }
    axis.outputs = CeilDiv(whole.before + whole.length, whole.stride);
    axis.before = axis.span() - 1;
    axis.after = std::max<int64_t>(axis.outputs - axis.length, 0);
    axes.push_back(axis);
    shape.push_back(axis.outputs * whole.stride);
  }
  shape.push_back(groups * filters);
  const Windows windows = MakeWindows(op, x, axes, 0);
  const int64_t depth = windows.taps.size() * inputs;
  if (!AdmitConvolution(op, x.type, shape, depth))
    return op.Empty(x.type, shape);

  const Ints from = DenseStrides(weights.shape);
  const Ints to = DenseStrides(shape);
  View matrices = View().Append(groups, inputs * from[0]);
  View taps;
  View phases = View().Append(groups, filters);
  View pixels = View().Append(shape[0], to[0]);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t stride = undone[i].stride;
    const int64_t step = stride * from[i + 2];
    matrices.Append(stride, from[i + 2]);
    taps.Append(
        View((axes[i].kernel - 1) * step).Append(axes[i].kernel, -step));
    phases.Append(stride, to[i + 1]);
    pixels.Append(axes[i].outputs, stride * to[i + 1]);
  }
  const int64_t count = phases.size();
  return op.MatMul(
      {count, depth, filters},
      ReadWindows(windows, inputs,
                  View().Append(groups, inputs).Append(count / groups, 0)),
      {weights,
       matrices.Append(taps).Append(inputs, from[0]).Append(filters, from[1])},
      shape, phases.Append(pixels).Append(filters, 1));
}

absl::Status ConvTranspose(Op& op) {
  const Value& x = op.input(0);
  const Value& weights = op.input(1);
  const int64_t groups = op.Int("group", 1);
  INLAY_RETURN_IF_ERROR(ExpectSameType(weights, x));
  if (x.rank() < 3 || weights.rank() != x.rank() || weights.size() == 0 ||
      groups < 1 || x.shape[1] % groups != 0 ||
      x.shape[1] != weights.shape[0]) {
    return Mismatch(x, weights, groups);
  }
  INLAY_ASSIGN_OR_RETURN(
      const WindowAxes axes,
      ReadTransposedAxes(op, x.shape, IntSpan(weights.shape).subspan(2)));
  Value result =
      WithBias(op, ConvolveByPhases(op, x, weights, axes, groups), 2);
  for (int i = 0; i < std::ssize(axes); ++i) {
    result = Slice(op, result, i + 1, {axes[i].before, axes[i].length});
  }
  return op.SetOutput(ChannelsFirst(op, result));
}

constexpr OpDef kOps[] = {
    {"Conv", "xx|x", kConvolutionAttributes, Wide<Conv>},
    {"ConvTranspose", "xx|x",
     "auto_pad:string dilations:ints group:int kernel_shape:ints "
     "output_padding:ints output_shape:ints pads:ints strides:ints",
     Wide<ConvTranspose>},
};

}  // namespace

absl::StatusOr<WindowAxes> ReadConvolutionAxes(const Op& op, const Value& x,
                                               const Value& weights) {
  INLAY_RETURN_IF_ERROR(op.status());
  if (!IsByte(x.type) || !IsByte(weights.type))
    INLAY_RETURN_IF_ERROR(ExpectSameType(weights, x));
  const int64_t groups = op.Int("group", 1);
  if (x.rank() < 3 || weights.rank() != x.rank() || weights.size() == 0 ||
      groups < 1 || weights.shape[0] % groups != 0 ||
      x.shape[1] != weights.shape[1] * groups) {
    return Mismatch(x, weights, groups);
  }
  return ReadWindowAxes(op, x.shape, IntSpan(weights.shape).subspan(2));
}

Value ConvolveWindows(Op& op, const Windows& windows, const Value& weights,
                      int64_t groups, Shape shape, const ZeroPoints* zeros) {
  const int64_t taps = windows.taps.size();
  const int64_t inputs = weights.shape[1];
  const int64_t filters = weights.shape[0] / groups;
  const int64_t depth = taps * inputs;
  const DataType type = zeros != nullptr ? DataType::kInt32 : weights.type;
  if (zeros == nullptr) op.Fail(ExpectSameType(weights, windows.source));
  if (!AdmitConvolution(op, type, shape, depth)) return op.Empty(type, shape);
  if (groups > 1 && inputs == 1 && filters == 1 &&
      (zeros != nullptr ? taps <= kMaxByteTaps : type == DataType::kFloat32)) {
    return op.Window({taps, groups}, ReadWindows(windows, groups),
                     Reading{weights, View(0, {taps, groups}, {1, taps})},
                     std::move(shape), zeros);
  }
  return op.MatMul({groups, depth, filters},
                   ReadWindows(windows, inputs, View().Append(groups, inputs)),
                   {weights, View(0, {groups, taps, inputs, filters},
                                  {filters * depth, 1, taps, depth})},
                   std::move(shape),
                   View(0, {groups, windows.pixels.size(), filters},
                        {filters, groups * filters, 1}),
                   zeros);
}

Value Convolve(Op& op, const Value& x, const Value& weights,
               const WindowAxes& axes, int64_t groups) {
  return ConvolveWindows(op, MakeWindows(op, x, axes, 0), weights, groups,
                         ChannelsLastShape(x.shape[0], axes, weights.shape[0]));
}

Value WithBias(Op& op, const Value& x, size_t i) {
  if (!op.has_input(i) || !op.ok()) return x;
  op.Fail(
      ExpectShape(op.input(i), {x.rank() > 0 ? x.shape.back() : 1}, "a bias"));
  return op.Map(MapOp::kAdd, {x, op.input(i)});
}

absl::StatusOr<Value> Convolution(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const WindowAxes axes,
                         ReadConvolutionAxes(op, op.input(0), op.input(1)));
  return WithBias(
      op, Convolve(op, op.input(0), op.input(1), axes, op.Int("group", 1)), 2);
}

absl::Span<const OpDef> ConvolutionOps() { return kOps; }

}  // namespace inlay
