// Operators that make a tensor from a shape and a few numbers.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/kernels/scalar.h"
#include "engine/ops/registry.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

absl::Status ExpandConstant(const Node& node, Graph& graph) {
  if (node.attributes.size() != 1) {
    return Invalid("expected one value, got ", node.attributes.size());
  }
  if (node.outputs[0] != kNoValue) {
    graph.values[node.outputs[0]].constant =
        AsTensor(node.attributes.begin()->second);
  }
  return absl::OkStatus();
}

absl::Status FillWith(Op& op, const Value& element) {
  if (element.size() != 1) {
    return Invalid("expected one value, got shape ",
                   ShapeString(element.shape));
  }
  INLAY_ASSIGN_OR_RETURN(Shape shape, op.IntInput(0));
  return op.SetOutput(Expand(op, Reshape(op, element, {}), std::move(shape)));
}

absl::Status ConstantOfShape(Op& op) {
  const auto* value = op.Find<Tensor>("value");
  return FillWith(op, value != nullptr ? op.Constant(*value)
                                       : op.Scalar(DataType::kFloat32, 0));
}

absl::Status FillOp(Op& op) { return FillWith(op, op.input(1)); }

absl::Status ZerosLike(Op& op) {
  return op.SetOutput(Fill(op, op.input(0).type, op.input(0).shape, 0));
}

// Ones on diagonal k of the last two axes.
absl::Status EyeLike(Op& op) {
  const Shape& shape = op.input(0).shape;
  if (shape.size() < 2) {
    return Invalid("expected a matrix, got shape ", ShapeString(shape));
  }
  INLAY_ASSIGN_OR_RETURN(const DataType type,
                         op.Type("dtype", op.input(0).type));
  INLAY_ASSIGN_OR_RETURN(const int64_t k, op.OneInt(1, op.Int("k")));
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  if (k <= -rows || k >= columns || rows * columns == 0) {
    return op.SetOutput(Fill(op, type, shape, 0));
  }
  const int64_t ones =
      k >= 0 ? std::min(rows, columns - k) : std::min(rows + k, columns);
  const int64_t first = k >= 0 ? k : -k * columns;
  const int64_t end = first + (ones - 1) * (columns + 1) + 1;
  const Value zero = op.Scalar(type, 0);
  const Value one = op.Scalar(type, 1);
  std::vector<Piece> pieces;
  const auto add = [&](const Value& element, View to) {
    if (to.size() > 0)
      pieces.push_back({&element, View::Repeat(to.size()), to});
  };
  add(one, View(first).Append(ones, columns + 1));
  add(zero, View::Dense(first));
  add(zero, View(first + 1).Append(ones - 1, columns + 1).Append(columns, 1));
  add(zero, View(end).Append(rows * columns - end, 1));
  return op.SetOutput(
      Expand(op, op.Assemble(type, {rows, columns}, pieces), shape));
}

template <scalar::Number T>
absl::Status RangeOf(Op& op) {
  const auto bound = [&](size_t i) {
    return IsHalf(op.known(i)->type()) ? static_cast<T>(op.RealInput(i)[0])
                                       : op.known(i)->data<T>()[0];
  };
  const T start = bound(0);
  const T limit = bound(1);
  const T delta = bound(2);
  // Long double holds every int64 exactly; floats subtract as themselves.
  using Exact = std::conditional_t<scalar::Integer<T>, long double, double>;
  const Exact span = scalar::Integer<T> ? Exact(limit) - Exact(start)
                                        : Exact(scalar::Sub(limit, start));
  const Exact quotient = std::ceil(span / Exact(delta));
  if (!std::isfinite(quotient)) {
    return Invalid("cannot count from ", +start, " to ", +limit, " by ",
                   +delta);
  }
  const int64_t count = std::max<int64_t>(scalar::Cast<int64_t>(quotient), 0);
  const auto run = [=](const Buffers& io) {
    return io.InOrder(count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        io.out<T>()[i] =
            scalar::Add(start, scalar::Mul(static_cast<T>(i), delta));
      return absl::OkStatus();
    });
  };
  return op.SetOutput(op.Call({"range", run}, {}, TypeOf<T>(), {count}));
}

absl::Status Range(Op& op) {
  const DataType type = op.input(0).type;
  for (size_t i = 0; i < 3; ++i) op.ScalarInput(i, type, 0);
  INLAY_RETURN_IF_ERROR(op.status());
  return VisitType(type, [&]<typename T>(T) {
    if constexpr (scalar::Number<T>) return RangeOf<T>(op);
    return Invalid("expected numbers, got ", TypeName(type));
  });
}

constexpr OpDef kGeneratorOps[] = {
    {.name = "Constant",
     .attributes = "sparse_value:tensor value:tensor value_float:float "
                   "value_floats:floats value_int:int value_ints:ints "
                   "value_string:string value_strings:strings",
     .expand = ExpandConstant},
    {"ConstantOfShape", "v", "value:tensor", ConstantOfShape},
    {"EyeLike", "s|v", "dtype:int k:int", EyeLike},
    {"Range", "vvv", "stash_type:int", Wide<Range>},
    {"inlay.Fill", "vx", "", FillOp},
    {"inlay.ZerosLike", "s", "", ZerosLike},
};

}  // namespace

absl::Span<const OpDef> GeneratorOps() { return kGeneratorOps; }

}  // namespace inlay
