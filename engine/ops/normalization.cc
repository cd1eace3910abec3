// Softmax and the norms.
#include <utility>

#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

using enum MapOp;

constexpr float kDefaultEpsilon = 1e-5F;

template <NormalizeOp kOp>
absl::Status Softmax(Op& op) {
  const Value& x = op.input(0);
  // Before opset 13, the axis and all those after it count as one.
  const bool flattens = op.opset() < 13;
  INLAY_ASSIGN_OR_RETURN(
      const int axis, ResolveAxis(op.Int("axis", flattens ? 1 : -1), x.rank()));
  if (flattens) {
    return op.SetOutput(op.Normalize(kOp, x, CountBetween(x.shape, axis)));
  }
  const int last = x.rank() - 1;
  const Value rows =
      op.Normalize(kOp, MoveAxis(op, x, axis, last), x.shape[axis]);
  return op.SetOutput(MoveAxis(op, rows, last, axis));
}

// x * scale + bias, which must leave its shape as it is. The bias is optional.
absl::Status SetAffine(Op& op, const Value& x, const Value& scale,
                       const Value* bias) {
  Value result = op.Map(kMul, {x, scale});
  if (bias != nullptr) result = op.Map(kAdd, {result, *bias});
  if (result.shape != x.shape) {
    return Invalid("the scale or bias does not fit ", ShapeString(x.shape));
  }
  return op.SetOutput(op.Cast(result, op.input(0).type));
}

absl::Status LayerNormalization(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis", -1), x.rank()));
  if (op.Int("stash_type", 1) != 1) {
    return Unsupported("only a stash_type of float32 is supported");
  }
  const float epsilon = op.Float("epsilon", kDefaultEpsilon);
  if (op.has_output(1) || op.has_output(2)) {
    const Ints all = AllAxes(x.rank());
    const IntSpan axes = IntSpan(all).subspan(axis);
    const Value wide = op.Cast(x, DataType::kFloat32);
    const Value mean = MeanOver(op, wide, axes);
    const Value centred = op.Map(kSub, {wide, mean});
    const Value variance = MeanOver(op, op.Map(kMul, {centred, centred}), axes);
    const Value deviation = op.Map(
        kSqrt, {op.Map(kAdd, {variance, op.Scalar(wide.type, epsilon)})});
    INLAY_RETURN_IF_ERROR(op.SetOutput(mean, 1));
    INLAY_RETURN_IF_ERROR(
        op.SetOutput(op.Map(kDiv, {op.Scalar(wide.type, 1), deviation}), 2));
  }
  const Value normal = op.Normalize(NormalizeOp::kLayerNorm, x,
                                    CountBetween(x.shape, axis), epsilon);
  return SetAffine(op, normal, op.input(1),
                   op.has_input(2) ? &op.input(2) : nullptr);
}

// Input i, which has one value for each channel, shaped to broadcast against x.
Value PerChannel(Op& op, size_t i, const Value& x) {
  const Value& values = op.input(i);
  if (x.rank() < 2 || values.shape != Shape{x.shape[1]}) {
    op.Fail(Invalid("expected input ", i, " to have one value per channel of ",
                    ShapeString(x.shape), ", got ", ShapeString(values.shape)));
    return values;
  }
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.shape[1];
  return Reshape(op, op.Cast(values, x.type), std::move(shape));
}

absl::Status BatchNormalization(Op& op) {
  if (op.Int("training_mode") != 0 || op.Int("spatial", 1) != 1) {
    return Unsupported("training mode and spatial=0 are not supported");
  }
  const DataType type = op.input(0).type;
  const Value x =
      op.Cast(op.input(0), IsHalf(type) ? DataType::kFloat32 : type);
  const Value epsilon = op.Scalar(x.type, op.Float("epsilon", kDefaultEpsilon));
  const Value deviation =
      op.Map(kSqrt, {op.Map(kAdd, {PerChannel(op, 4, x), epsilon})});
  const Value scale = op.Map(kDiv, {PerChannel(op, 1, x), deviation});
  const Value bias = PerChannel(op, 2, x);
  return SetAffine(op, op.Map(kSub, {x, PerChannel(op, 3, x)}), scale, &bias);
}

absl::Status InstanceNormalization(Op& op) {
  const Value& x = op.input(0);
  const Value scale = PerChannel(op, 1, x);
  const Value bias = PerChannel(op, 2, x);
  INLAY_RETURN_IF_ERROR(op.status());
  const Value normal =
      op.Normalize(NormalizeOp::kLayerNorm, x, CountBetween(x.shape, 2),
                   op.Float("epsilon", kDefaultEpsilon));
  return SetAffine(op, normal, scale, &bias);
}

constexpr OpDef kOps[] = {
    // "momentum" applies only in training, which is refused.
    {"BatchNormalization", "xxxxx",
     "epsilon:float momentum:float spatial:int training_mode:int",
     BatchNormalization},
    {"InstanceNormalization", "xxx", "epsilon:float", InstanceNormalization},
    {"LayerNormalization", "xx|x", "axis:int epsilon:float stash_type:int",
     LayerNormalization, 3},
    {"LogSoftmax", "x", "axis:int", Softmax<NormalizeOp::kLogSoftmax>},
    {"Softmax", "x", "axis:int", Softmax<NormalizeOp::kSoftmax>},
};

}  // namespace

absl::Span<const OpDef> NormalizationOps() { return kOps; }

}  // namespace inlay
