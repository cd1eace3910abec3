#include "engine/ops/quantized.h"

#include <algorithm>

#include "engine/ops/convolution.h"
#include "engine/ops/product.h"
#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

using enum MapOp;

constexpr DataType kReal = DataType::kFloat32;
constexpr DataType kSum = DataType::kInt32;

// This many products of centred bytes sum exactly in float32: 255 * 255 * 256 <
// 2^24.
constexpr int64_t kExactTerms = 256;

// The sum of `part` over stretches of `length`, each index of which is `terms`
// products. A part is computed in the type that it is given.
Value SumExactly(Op& op, int64_t length, int64_t terms,
                 absl::FunctionRef<Value(Stretch, DataType)> part) {
  // With more parts than this, a plan would be too long.
  constexpr int64_t kMaxParts = 128;
  const int64_t most = kExactTerms / terms;
  if (most == 0 || length == 0 || length > most * kMaxParts)
    return part({0, length}, kSum);
  const int64_t size = CeilDiv(length, CeilDiv(length, most));
  Value total;
  for (int64_t start = 0; start < length; start += size) {
    const Value sums =
        op.Cast(part({start, std::min(size, length - start)}, kReal), kSum);
    total = start == 0 ? sums : op.Map(kAdd, {total, sums});
  }
  return total;
}

void ExpectBytes(Op& op, const Value& x) {
  if (x.type == DataType::kInt8 || x.type == DataType::kUint8) return;
  op.Fail(Invalid("expected int8 or uint8, got ", TypeName(x.type)));
}

// The result is channels-last.
absl::StatusOr<Value> ConvolveBytes(Op& op, size_t x_zero, size_t w,
                                    size_t w_zero) {
  ExpectBytes(op, op.input(0));
  ExpectBytes(op, op.input(w));
  const Value x =
      Centred(op, op.input(0), Parameter(op, x_zero, op.input(0), 1));
  const Value weights =
      Centred(op, op.input(w), Parameter(op, w_zero, op.input(w), 0));
  INLAY_ASSIGN_OR_RETURN(const WindowAxes axes,
                         ReadConvolutionAxes(op, x, weights));
  const int64_t groups = op.Int("group", 1);
  const int64_t inputs = weights.shape[1];
  const Value grouped =
      Reshape(op, x, {x.shape[0] * groups, inputs, CountBetween(x.shape, 2)});
  return SumExactly(
      op, inputs, CountBetween(weights.shape, 2),
      [&](Stretch channels, DataType type) {
        Shape shape = x.shape;
        shape[1] = groups * channels.count;
        return Convolve(
            op,
            op.Cast(Reshape(op, Slice(op, grouped, 1, channels), shape), type),
            op.Cast(Slice(op, weights, 1, channels), type), axes, groups);
      });
}

// A scale or zero point of QuantizeLinear or DequantizeLinear.
absl::StatusOr<Value> Granular(Op& op, size_t i) {
  const Value& x = op.input(0);
  const Value& values = op.input(i);
  const int64_t block = op.Int("block_size");
  if (!op.has_input(i) || (values.size() == 1 && values.rank() <= 1))
    return Parameter(op, i, x);
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis", 1), x.rank()));
  if (block <= 0) return Parameter(op, i, x, axis);
  Shape shape = x.shape;
  shape[axis] = CeilDiv(x.shape[axis], block);
  INLAY_RETURN_IF_ERROR(ExpectShape(values, shape, "a scale or zero point"));
  const int64_t repeats = std::min(block, x.shape[axis]);
  const int64_t inner = CountBetween(shape, axis + 1);
  const View view(0, {CountBetween(shape, 0, axis + 1), repeats, inner},
                  {inner, 0, 1});
  shape[axis] *= repeats;
  return Slice(op, op.Rearrange({values, view}, shape), axis,
               {0, x.shape[axis]});
}

absl::Status QuantizeLinear(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const Value scale, Granular(op, 1));
  INLAY_ASSIGN_OR_RETURN(const Value zero, Granular(op, 2));
  INLAY_ASSIGN_OR_RETURN(
      const DataType type,
      op.Type("output_dtype", op.has_input(2) ? zero.type : DataType::kUint8));
  INLAY_ASSIGN_OR_RETURN(
      const DataType precision,
      op.Type("precision", IsFloat(scale.type) ? scale.type : kReal));
  return op.SetOutput(Quantized(op,
                                op.Map(kDiv, {op.Cast(op.input(0), precision),
                                              op.Cast(scale, precision)}),
                                zero, type));
}

absl::Status DequantizeLinear(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const Value scale, Granular(op, 1));
  INLAY_ASSIGN_OR_RETURN(const Value zero, Granular(op, 2));
  INLAY_ASSIGN_OR_RETURN(const DataType type,
                         op.Type("output_dtype", scale.type));
  return op.SetOutput(op.Cast(
      op.Map(kMul, {Centred(op, op.input(0), zero), op.Cast(scale, kReal)}),
      type));
}

absl::Status DynamicQuantizeLinear(Op& op) {
  const auto [values, scale, zero] = QuantizeByRange(op, op.input(0));
  return op.SetOutputs({values, scale, zero});
}

absl::Status MatMulInteger(Op& op) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  return op.SetOutput(
      MultiplyBytes(op, a, Parameter(op, 2, a, -2), b, Parameter(op, 3, b)));
}

absl::Status ConvInteger(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const Value sums, ConvolveBytes(op, 2, 1, 3));
  return op.SetOutput(ChannelsFirst(op, sums));
}

// Inputs 1, 4 and 6 are the scales, and 7 is the result's zero point.
Value Requantized(Op& op, const Value& sums) {
  const auto scale = [&](size_t i, int axis) {
    return op.Cast(Parameter(op, i, sums, axis), kReal);
  };
  const Value factor =
      op.Map(kDiv, {op.Map(kMul, {scale(1, -2), scale(4, -1)}), scale(6, -1)});
  return Quantized(op, op.Map(kMul, {op.Cast(sums, kReal), factor}),
                   Parameter(op, 7, sums), op.input(7).type);
}

absl::Status QLinearMatMul(Op& op) {
  const Value& a = op.input(0);
  const Value& b = op.input(3);
  return op.SetOutput(Requantized(
      op,
      MultiplyBytes(op, a, Parameter(op, 2, a, -2), b, Parameter(op, 5, b))));
}

absl::Status QLinearConv(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const Value sums, ConvolveBytes(op, 2, 3, 5));
  return op.SetOutput(
      ChannelsFirst(op, Requantized(op, WithBias(op, sums, 8))));
}

constexpr std::string_view kConvolution =
    "auto_pad:string dilations:ints group:int kernel_shape:ints pads:ints "
    "strides:ints";

constexpr OpDef kOps[] = {
    {"ConvInteger", "xx|xx", kConvolution, ConvInteger},
    {"DequantizeLinear", "xx|x", "axis:int block_size:int output_dtype:int",
     DequantizeLinear},
    {"DynamicQuantizeLinear", "x", "", DynamicQuantizeLinear, 3},
    {"MatMulInteger", "xx|xx", "", MatMulInteger},
    {"QLinearConv", "xxxxxxxx|x", kConvolution, QLinearConv},
    {"QLinearMatMul", "xxxxxxxx", "", QLinearMatMul},
    // "saturate" applies only to the 8-bit floats, which are refused.
    {"QuantizeLinear", "xx|x",
     "axis:int block_size:int output_dtype:int precision:int saturate:int",
     QuantizeLinear},
};

}  // namespace

Value Parameter(Op& op, size_t i, const Value& x, int axis) {
  if (!op.has_input(i)) return op.Scalar(kReal, 0);
  Value values = op.input(i);
  if (values.size() == 1) return Reshape(op, values, {});
  if (values.rank() == 1) {
    Shape along(std::max(axis < 0 ? -axis : x.rank() - axis, 1), 1);
    along[0] = values.size();
    values = Reshape(op, values, along);
  }
  const absl::StatusOr<Shape> joint = BroadcastShapes(values.shape, x.shape);
  if (!joint.ok() || *joint != x.shape) {
    op.Fail(Invalid("a scale or zero point of shape ",
                    ShapeString(op.input(i).shape), " does not fit ",
                    ShapeString(x.shape)));
  }
  return values;
}

Value Centred(Op& op, const Value& x, const Value& zero) {
  return op.Map(kSub, {op.Cast(x, kReal), op.Cast(zero, kReal)});
}

Value Quantized(Op& op, const Value& x, const Value& zero, DataType type) {
  return op.Cast(
      op.Map(kAdd, {op.Map(kRound, {op.Cast(x, kReal)}), op.Cast(zero, kReal)}),
      type);
}

DynamicQuantization QuantizeByRange(Op& op, const Value& x) {
  const auto bound = [&](ReduceOp reduce, MapOp with_zero) {
    return op.With(
        with_zero,
        Reshape(op, ReduceAxes(op, reduce, x, AllAxes(x.rank())), {}), 0);
  };
  const Value least = bound(ReduceOp::kMin, kMin);
  const Value range = op.Map(kSub, {bound(ReduceOp::kMax, kMax), least});
  const Value scale = op.Select(op.With(kEqual, range, 0), op.Scalar(x.type, 1),
                                op.With(kDiv, range, 255));
  const Value zero =
      op.Cast(op.Map(kRound, {op.Map(kNeg, {op.Map(kDiv, {least, scale})})}),
              DataType::kUint8);
  return {Quantized(op, op.Map(kDiv, {x, scale}), zero, zero.type), scale,
          zero};
}

Value MultiplyBytes(Op& op, const Value& a, const Value& a_zero, const Value& b,
                    const Value& b_zero) {
  ExpectBytes(op, a);
  ExpectBytes(op, b);
  const Value left = Centred(op, a, a_zero);
  const Value right = Centred(op, b, b_zero);
  const int axis = std::max(b.rank() - 2, 0);
  if (!op.ok() || a.rank() == 0 || b.rank() == 0 ||
      a.shape.back() != b.shape[axis]) {
    return Multiply(op, left, right);  // It says what is wrong.
  }
  return SumExactly(op, a.shape.back(), 1, [&](Stretch depths, DataType type) {
    return Multiply(op, op.Cast(Slice(op, left, a.rank() - 1, depths), type),
                    op.Cast(Slice(op, right, axis, depths), type));
  });
}

absl::Span<const OpDef> QuantizedOps() { return kOps; }

}  // namespace inlay
