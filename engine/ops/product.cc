// Matrix products.
#include "engine/ops/product.h"

#include <algorithm>
#include <utility>

#include "engine/ops/registry.h"

namespace inlay {
namespace {

// NumPy's matmul, of float32.
absl::StatusOr<Value> Multiply(Op& op, const Value& a, const Value& b) {
  INLAY_RETURN_IF_ERROR(op.status());
  if (a.rank() == 0 || b.rank() == 0 ||
      a.shape.back() != b.shape[std::max(b.rank() - 2, 0)]) {
    return Invalid("cannot multiply ", ShapeString(a.shape), " by ",
                   ShapeString(b.shape));
  }
  const int64_t depth = a.shape.back();
  const int64_t rows = a.rank() > 1 ? a.shape[a.rank() - 2] : 1;
  const int64_t columns = b.rank() > 1 ? b.shape.back() : 1;
  const IntSpan a_batch = IntSpan(a.shape).first(std::max(a.rank() - 2, 0));
  const IntSpan b_batch = IntSpan(b.shape).first(std::max(b.rank() - 2, 0));
  INLAY_ASSIGN_OR_RETURN(const Shape batch, BroadcastShapes(a_batch, b_batch));
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  if (!op.Admit(a.type, shape)) return op.Empty(a.type, shape);
  if (depth == 0) return Fill(op, a.type, shape, 0);
  if (MultiplySizes(ElementCount(shape), depth) > kMaxElements) {
    return Invalid("the product is over the limit of 2^56 multiplications");
  }

  // Inner batch axes along which b repeats only add rows to the same matrix.
  Shape matrices = batch;
  IntSpan b_matrices = b_batch;
  while (!matrices.empty() && (b_matrices.empty() || b_matrices.back() == 1)) {
    matrices.pop_back();
    if (!b_matrices.empty()) b_matrices.remove_suffix(1);
  }
  const auto reading = [](const Value& x, IntSpan from, IntSpan to,
                          int64_t size) {
    return Reading{x, BroadcastView(from, to).Scaled(size).Append(size, 1)};
  };
  return op.MatMul({ElementCount(matrices), depth, columns},
                   reading(a, a_batch, batch, rows * depth),
                   reading(b, b_matrices, matrices, depth * columns),
                   std::move(shape));
}

absl::Status MatMul(Op& op) {
  const Value a = ProductOperand(op, 0);
  INLAY_ASSIGN_OR_RETURN(const Value product,
                         Multiply(op, a, ProductOperand(op, 1)));
  return op.SetOutput(op.Cast(product, op.input(0).type));
}

absl::Status Gemm(Op& op) {
  const auto operand = [&](size_t i, const char* transposed) {
    const Value x = ProductOperand(op, i);
    if (op.Int(transposed) == 0 || x.rank() < 2) return x;
    return MoveAxis(op, x, x.rank() - 1, x.rank() - 2);
  };
  const auto scaled = [&](const Value& x, const char* factor) {
    const float by = op.Float(factor, 1);
    return by == 1 ? x : op.Map(MapOp::kMul, {x, op.Scalar(x.type, by)});
  };
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(1), 2, "B"));
  const Value a = operand(0, "transA");
  INLAY_ASSIGN_OR_RETURN(const Value product,
                         Multiply(op, a, operand(1, "transB")));
  Value result = scaled(product, "alpha");
  if (op.has_input(2) && op.Float("beta", 1) != 0) {
    result =
        op.Map(MapOp::kAdd, {result, scaled(ProductOperand(op, 2), "beta")});
    if (result.shape != product.shape) {
      return Invalid("cannot broadcast C of shape ",
                     ShapeString(op.input(2).shape), " to ",
                     ShapeString(product.shape));
    }
  }
  return op.SetOutput(op.Cast(result, op.input(0).type));
}

constexpr OpDef kOps[] = {
    {"Gemm", "xx|x", "alpha:float beta:float transA:int transB:int", Gemm},
    {"MatMul", "xx", "", MatMul},
};

}  // namespace

Value ProductOperand(Op& op, size_t i) {
  const Value& x = op.input(i);
  const bool widened = x.type == DataType::kFloat32 && IsHalf(op.input(0).type);
  if (!widened) op.Fail(ExpectSameType(x, op.input(0)));
  if (x.type != DataType::kFloat32 && !IsHalf(x.type)) {
    op.Fail(Unsupported(TypeName(x.type), " is not supported here"));
  }
  return op.Cast(x, DataType::kFloat32);
}

absl::Span<const OpDef> ProductOps() { return kOps; }

}  // namespace inlay
