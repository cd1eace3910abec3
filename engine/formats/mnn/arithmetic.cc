// MNN's element-wise operators and reductions. Its truth values are int32.
#include "engine/formats/mnn/call.h"
#include "engine/tensor/types.h"

namespace inlay::mnn {
namespace {

// The operators' names by MNN's codes. Null where the engine has no one
// operator.
template <size_t kCount>
const char* NameAt(Call& call, const char* const (&names)[kCount], int code) {
  if (code >= 0 && code < std::ssize(names) && names[code] != nullptr)
    return names[code];
  call.Fail(Unsupported("its operation ", code, " is not supported"));
  return "Identity";
}

// A tie goes away from zero, and not to the even side.
ValueId Rounded(Call& call, ValueId x) {
  const ValueId half = call.Constant(Tensor::Of<float>({}, {0.5F}));
  const ValueId even = call.Add("Round", {x});
  const ValueId tie =
      call.Add("Equal", {call.Add("Abs", {call.Add("Sub", {x, even})}), half});
  return call.Add(
      "Where",
      {tie,
       call.Add("Add", {x, call.Add("Mul", {call.Add("Sign", {x}), half})}),
       even});
}

void UnaryOp(Call& call) {
  enum Operation : uint8_t {
    kSquare = 4,
    kRsqrt = 6,
    kRound = 23,
    kTanhGelu = 32
  };
  constexpr const char* kNames[] = {
      "Abs",   "Neg",        "Floor", "Ceil",      nullptr, "Sqrt",  nullptr,
      "Exp",   "Log",        "Sin",   "Cos",       "Tan",   "Asin",  "Acos",
      "Atan",  "Reciprocal", "Log1p", "Softplus",  "Acosh", "Sinh",  "Asinh",
      "Atanh", "Sign",       "Round", "Cosh",      "Erf",   nullptr, nullptr,
      "Expm1", "Sigmoid",    "Tanh",  "HardSwish", nullptr, "Gelu",  "Swish"};
  switch (const int code = call.options<Unary>().operation()) {
    case kSquare:
      return call.Set(Squared(call, call.in(0)));
    case kRsqrt:
      return call.Set(call.Add("Reciprocal", {call.Add("Sqrt", call.all())}));
    case kRound:
      return call.Set(Rounded(call, call.in(0)));
    case kTanhGelu:
      return call.Set(call.Add("Gelu", call.all(), {{"approximate", "tanh"}}));
    default:
      return call.Set(call.Add(NameAt(call, kNames, code), call.all()));
  }
}

ValueId Combined(Call& call, int code) {
  enum Operation : uint8_t {
    kFloorDiv = 13,
    kSquaredDifference = 14,
    kFloorMod = 17,
    kMod = 19,
    kAtan2 = 20,
    kOr = 21,
    kNotEqual = 22,
    kXor = 26,
    kShiftLeft = 27,
    kShiftRight = 28
  };
  constexpr const char* kNames[] = {
      "Add",         "Sub",       "Mul",     "Div",
      nullptr,       nullptr,     "Pow",     "Div",
      "Min",         "Max",       "Greater", "GreaterOrEqual",
      "Less",        nullptr,     nullptr,   "Equal",
      "LessOrEqual", nullptr,     nullptr,   nullptr,
      nullptr,       nullptr,     nullptr,   "BitwiseAnd",
      "BitwiseOr",   "BitwiseXor"};
  const bool whole = IsInteger(call.operand(0).type);
  const auto truth = [&](size_t i) {
    return call.Cast(call.in(i), DataType::kBool);
  };
  switch (code) {
    case kFloorDiv:
      return call.Add(
          "Floor",
          {call.Add("Div",
                    {whole ? call.Add("Sub",
                                      {call.in(0), call.Add("Mod", call.all())})
                           : call.in(0),
                     call.in(1)})});
    case kSquaredDifference:
      return Squared(call, call.Add("Sub", call.all()));
    // On integers these two swap their meanings, as they do in MNN.
    case kFloorMod:
      return call.Add("Mod", call.all(), {{"fmod", int64_t{whole}}});
    case kMod:
      return call.Add("Mod", call.all(), {{"fmod", int64_t{!whole}}});
    case kAtan2:
      return Atan2(call, call.in(0), call.in(1));
    case kXor:
      return call.Add("Xor", {truth(0), truth(1)});
    case kShiftLeft:
    case kShiftRight:
      return call.Add("BitShift", call.all(),
                      {{"direction", code == kShiftLeft ? "LEFT" : "RIGHT"}});
    case kOr:
      return call.Add("Or", {truth(0), truth(1)});
    case kNotEqual:
      return call.Add("Not", {call.Add("Equal", call.all())});
    default:
      return call.Add(NameAt(call, kNames, code), call.all());
  }
}

void BinaryOp(Call& call) {
  constexpr int kComparisons[] = {10, 11, 12, 15, 16, 21, 22, 26};
  const auto& options = call.options<Binary>();
  // A constant that broadcasts has no say in the layout.
  Operand result =
      call.operand(call.graph().constant(call.in(0)) != nullptr ? 1 : 0);
  if (call.operand(1).layout == Layout::Packed) result.layout = Layout::Packed;
  result.type = call.operand(0).type;
  result.value = Combined(call, options.operation());
  if (std::ranges::count(kComparisons, options.operation()) != 0) {
    result.type = DataType::kInt32;
    result.value = call.Cast(result.value, result.type);
  }
  if (options.activation() == 1)
    result.value = call.Add("Relu", {result.value});
  call.Define(result);
}

void EltwiseOp(Call& call) {
  constexpr const char* kNames[] = {"Mul", "Sum", "Max", "Sub"};
  const auto* factors = call.options<Eltwise>().factors();
  const int operation = call.options<Eltwise>().operation();
  std::vector<ValueId> terms = call.all();
  for (int64_t i = 0; i < CountOf(factors); ++i) {
    if (factors->Get(i) == 1) continue;
    if (operation != 1 || CountOf(factors) != std::ssize(terms))
      return call.Fail(
          Invalid("only a sum has coefficients, one for each input"));
    terms[i] = call.Add(
        "Mul",
        {terms[i], call.Constant(Tensor::Of<float>({}, {factors->Get(i)}))});
  }
  call.Set(call.Add(NameAt(call, kNames, operation), terms));
}

void ReluOp(Call& call) {
  const float slope = call.options<Relu>().slope();
  if (slope == 0) {
    As<"Relu">(call);
  } else {
    call.Set(call.Add("LeakyRelu", call.all(), {{"alpha", slope}}));
  }
}

void Clip(Call& call) {
  const auto& options = call.options<Relu6>();
  call.Set(call.Add("Clip", call.all(),
                    {{"min", options.low()}, {"max", options.high()}}));
}

void EluOp(Call& call) {
  call.Set(
      call.Add("Elu", call.all(), {{"alpha", call.options<Elu>().alpha()}}));
}

void CastOp(Call& call) {
  constexpr int kBoolCode = 10;
  const int code = call.options<Cast>().to();
  call.Fail(TypeFrom(code).status());
  call.SetAs(
      code == kBoolCode ? call.Cast(call.in(0), DataType::kBool) : call.in(0),
      TypeFrom(code).value_or(DataType::kFloat32));
}

// The converter may give a float's place an integer zero.
void Select(Call& call) {
  Operand result = call.operand(IsFloat(call.operand(2).type) ? 2 : 1);
  result.layout = call.operand(1).layout;
  const auto side = [&](size_t i) {
    return call.operand(i).type == result.type
               ? call.in(i)
               : call.Cast(call.in(i), result.type);
  };
  result.value = call.Add(
      "Where", {call.Cast(call.in(0), DataType::kBool), side(1), side(2)});
  call.Define(result);
}

void CumSumOp(Call& call) {
  const auto& options = call.options<CumSum>();
  call.Set(call.Add("CumSum", call.all(),
                    {{"exclusive", int64_t{options.exclusive()}},
                     {"reverse", int64_t{options.reverse()}}}));
}

void TopKOp(Call& call) {
  const std::vector<ValueId> results =
      call.AddMany(2, "TopK", {call.in(0), call.in(1)},
                   {{"axis", call.Integer(2, -1)},
                    {"largest", int64_t{call.options<TopK>().largest()}}});
  call.Set(results[0]);
  call.Define({call.Cast(results[1], DataType::kInt32), DataType::kInt32,
               call.operand(0).layout},
              1);
}

void Softmax(Call& call) {
  call.Set(call.Add("Softmax", call.all(),
                    {{"axis", int64_t{call.options<Axis>().axis()}}}));
}

void ReductionOp(Call& call) {
  constexpr const char* kNames[] = {
      "ReduceSum", "ReduceL1",   "ReduceSumSquare", "ReduceMean", "ReduceMax",
      "ReduceMin", "ReduceProd", "ReduceMax",       "ReduceMin"};
  const auto& options = call.options<Reduction>();
  ValueId axes = options.axes() != nullptr
                     ? call.Constant(call.weights().List(options.axes()))
                     : call.in(1);
  if (axes != kNoValue) axes = DistinctAxes(call, axes, call.in(0));
  call.Set(call.Add(NameAt(call, kNames, options.operation()),
                    {call.in(0), axes},
                    {{"keepdims", int64_t{options.keeps_rank()}},
                     {"noop_with_empty_axes", int64_t{axes != kNoValue}}}));
}

template <Word kOp>
void Arg(Call& call) {
  if (call.operand(0).layout == Layout::Packed)
    call.Fail(Unsupported("Caffe's form is not supported"));
  call.SetAs(call.Add(kOp.text, {call.in(0)},
                      {{"axis", int64_t{call.options<ArgMax>().axis()}},
                       {"keepdims", int64_t{0}}}),
             DataType::kInt32);
}

constexpr Translation kArithmeticTranslations[] = {
    {Kind::ArgMax, Arg<"ArgMax">}, {Kind::ArgMin, Arg<"ArgMin">},
    {Kind::BinaryOp, BinaryOp},    {Kind::Cast, CastOp},
    {Kind::CumSum, CumSumOp},      {Kind::ELU, EluOp},
    {Kind::Eltwise, EltwiseOp},    {Kind::ReLU, ReluOp},
    {Kind::ReLU6, Clip},           {Kind::Reduction, ReductionOp},
    {Kind::Select, Select},        {Kind::Sigmoid, As<"Sigmoid">},
    {Kind::Softmax, Softmax},      {Kind::TanH, As<"Tanh">},
    {Kind::TopKV2, TopKOp},        {Kind::UnaryOp, UnaryOp},
};

}  // namespace

absl::Span<const Translation> ArithmeticTranslations() {
  return kArithmeticTranslations;
}

}  // namespace inlay::mnn
