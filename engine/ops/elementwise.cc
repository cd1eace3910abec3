// Operators that compute each element from the same element of their inputs.
#include <limits>
#include <numbers>

#include "engine/graph/type_codes.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

using enum MapOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// x `map` number.
Value With(Op& op, MapOp map, const Value& x, double number) {
  return op.Map(map, {x, op.Scalar(x.type, number)});
}

Value Clamp(Op& op, const Value& x, double low, double high) {
  return op.Map(kClamp, {x, op.Scalar(x.type, low), op.Scalar(x.type, high)});
}

template <MapOp kOp>
absl::Status Direct(Op& op) {
  return op.SetOutput(op.Map(kOp, op.inputs()));
}

template <MapOp kOp>
absl::Status Swapped(Op& op) {
  return op.SetOutput(op.Map(kOp, {op.input(1), op.input(0)}));
}

Value Fold(Op& op, MapOp map) {
  Value result = op.input(0);
  for (const Value& x : op.inputs().subspan(1))
    result = op.Map(map, {result, x});
  return result;
}

template <MapOp kOp>
absl::Status Folded(Op& op) {
  return op.SetOutput(Fold(op, kOp));
}

absl::Status Mean(Op& op) {
  return op.SetOutput(
      With(op, kDiv, Fold(op, kAdd), static_cast<double>(op.inputs().size())));
}

template <MapOp kOp, bool kNegated = false>
absl::Status Logical(Op& op) {
  INLAY_RETURN_IF_ERROR(ExpectSameType(op.input(0), {DataType::kBool}));
  const Value result = Fold(op, kOp);
  return op.SetOutput(kNegated ? With(op, kEqual, result, 0) : result);
}

// Integers are already whole.
template <MapOp kOp>
absl::Status Rounding(Op& op) {
  return IsInteger(op.input(0).type) ? op.SetOutput(op.input(0))
                                     : Direct<kOp>(op);
}

absl::Status Pow(Op& op) {
  const Value& base = op.input(0);
  const Value& exponent = op.input(1);
  const Tensor* known = op.known(1);
  if (known != nullptr && known->size() == 1 &&
      exponent.rank() <= base.rank() && known->type() == DataType::kFloat32 &&
      base.type == DataType::kFloat32) {
    const float power = known->data<float>()[0];
    if (power == 2 || power == 3) {
      const Value square = op.Map(kMul, {base, base});
      return op.SetOutput(power == 2 ? square : op.Map(kMul, {square, base}));
    }
  }
  // Operands of two types meet in one that rounds neither.
  DataType type = base.type;
  if (exponent.type != type) {
    type = IsFloat(type) || IsFloat(exponent.type) ? DataType::kFloat64
                                                   : DataType::kInt64;
  }
  const Value x = op.Cast(base, type);
  return op.SetOutput(
      op.Cast(op.Map(kPow, {x, op.Cast(exponent, type)}), base.type));
}

absl::Status Mod(Op& op) {
  return op.SetOutput(
      op.Map(op.Int("fmod") != 0 ? kRemainder : kModulo, op.inputs()));
}

absl::Status Reciprocal(Op& op) {
  const Value& x = op.input(0);
  return op.SetOutput(op.Map(kDiv, {op.Scalar(x.type, 1), x}));
}

absl::Status Relu(Op& op) {
  return op.SetOutput(Clamp(op, op.input(0), 0, kInfinity));
}

absl::Status Clip(Op& op) {
  const Value& x = op.input(0);
  constexpr float kOpen = std::numeric_limits<float>::infinity();
  return op.SetOutput(
      op.Map(kClamp, {x, op.ScalarInput(1, x.type, op.Float("min", -kOpen)),
                      op.ScalarInput(2, x.type, op.Float("max", kOpen))}));
}

// x where it is positive, and x * slope elsewhere.
absl::Status Leaky(Op& op, const Value& slope) {
  const Value& x = op.input(0);
  return op.SetOutput(
      op.Map(kSelect, {op.Map(kMul, {x, slope}), x, With(op, kLess, x, 0)}));
}

absl::Status LeakyRelu(Op& op) {
  return Leaky(op, op.Scalar(op.input(0).type, op.Float("alpha", 0.01F)));
}

absl::Status PRelu(Op& op) { return Leaky(op, op.input(1)); }

Value HardSigmoidOf(Op& op, double alpha, double beta) {
  return Clamp(op, With(op, kAdd, With(op, kMul, op.input(0), alpha), beta), 0,
               1);
}

absl::Status HardSigmoid(Op& op) {
  return op.SetOutput(
      HardSigmoidOf(op, op.Float("alpha", 0.2F), op.Float("beta", 0.5F)));
}

absl::Status HardSwish(Op& op) {
  return op.SetOutput(
      op.Map(kMul, {op.input(0), HardSigmoidOf(op, 1.0 / 6, 0.5)}));
}

absl::Status Gelu(Op& op) {
  const std::string form = op.String("approximate", "none");
  if (form == "none") return Direct<kGelu>(op);
  if (form != "tanh") {
    return Invalid("expected approximate to be none or tanh, got ", form);
  }
  // (1 + tanh u) / 2 is sigmoid 2u, with u = sqrt(2 / pi) (x + 0.044715 x^3).
  const double twice_root = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value& x = op.input(0);
  const Value square =
      With(op, kMul, op.Map(kMul, {x, x}), twice_root * 0.044715);
  const Value twice_u = op.Map(kMul, {x, With(op, kAdd, square, twice_root)});
  return op.SetOutput(op.Map(kMul, {x, op.Map(kSigmoid, {twice_u})}));
}

absl::Status Where(Op& op) {
  return op.SetOutput(op.Map(kSelect, {op.input(1), op.input(2), op.input(0)}));
}

absl::Status Cast(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(op.Int("to")));
  return op.SetOutput(op.Cast(op.input(0), type));
}

absl::Status CastLike(Op& op) {
  return op.SetOutput(op.Cast(op.input(0), op.input(1).type));
}

// "saturate" and "round_mode" apply only to the 8-bit floats, which are
// refused.
constexpr OpDef kOps[] = {
    {"Abs", "x", "", Direct<kAbs>},
    {"Add", "xx", "", Direct<kAdd>},
    {"And", "xx", "", Logical<kMin>},
    {"Cast", "x", "to:int! saturate:int round_mode:string", Cast},
    {"CastLike", "xs", "saturate:int round_mode:string", CastLike},
    {"Ceil", "x", "", Rounding<kCeil>},
    {"Clip", "x|xx", "min:float max:float", Clip},
    {"Cos", "x", "", Direct<kCos>},
    {"Div", "xx", "", Direct<kDiv>},
    {"Equal", "xx", "", Direct<kEqual>},
    {"Erf", "x", "", Direct<kErf>},
    {"Exp", "x", "", Direct<kExp>},
    {"Floor", "x", "", Rounding<kFloor>},
    {"Gelu", "x", "approximate:string", Gelu},
    {"Greater", "xx", "", Swapped<kLess>},
    {"GreaterOrEqual", "xx", "", Swapped<kLessOrEqual>},
    {"HardSigmoid", "x", "alpha:float beta:float", HardSigmoid},
    {"HardSwish", "x", "", HardSwish},
    {"IsNaN", "x", "", Direct<kIsNan>},
    {"LeakyRelu", "x", "alpha:float", LeakyRelu},
    {"Less", "xx", "", Direct<kLess>},
    {"LessOrEqual", "xx", "", Direct<kLessOrEqual>},
    {"Log", "x", "", Direct<kLog>},
    {"Max", "x+", "", Folded<kMax>},
    {"Mean", "x+", "", Mean},
    {"Min", "x+", "", Folded<kMin>},
    {"Mod", "xx", "fmod:int", Mod},
    {"Mul", "xx", "", Direct<kMul>},
    {"Neg", "x", "", Direct<kNeg>},
    {"Not", "x", "", Logical<kEqual, true>},
    {"Or", "xx", "", Logical<kMax>},
    {"PRelu", "xx", "", PRelu},
    {"Pow", "xk", "", Pow},
    {"Reciprocal", "x", "", Reciprocal},
    {"Relu", "x", "", Relu},
    {"Round", "x", "", Rounding<kRound>},
    {"Sigmoid", "x", "", Direct<kSigmoid>},
    {"Sign", "x", "", Direct<kSign>},
    {"Sin", "x", "", Direct<kSin>},
    {"Sqrt", "x", "", Direct<kSqrt>},
    {"Sub", "xx", "", Direct<kSub>},
    {"Sum", "x+", "", Folded<kAdd>},
    {"Tanh", "x", "", Direct<kTanh>},
    {"Where", "xxx", "", Where},
    {"Xor", "xx", "", Logical<kEqual, true>},
};

}  // namespace

absl::Span<const OpDef> ElementwiseOps() { return kOps; }

}  // namespace inlay
