// What a pipeline does to its numeric columns.
#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/ops/ml/common.h"
#include "engine/ops/registry.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// An attribute with one number for all of x's columns, or one for each.
template <typename T>
Value PerColumn(Op& op, const char* name, const Value& x) {
  const auto* list = op.Find<std::vector<T>>(name);
  const size_t count = list != nullptr ? list->size() : 0;
  if (count != 1)
    op.Fail(ExpectCount(name, count, x.rank() > 0 ? x.shape.back() : 1));
  if (list == nullptr || !op.ok()) return op.Empty(x.type, {});
  return op.Cast(op.Constant(Tensor::Of<T>(
                     count == 1 ? Shape() : Shape{std::ssize(*list)}, *list)),
                 x.type);
}

absl::Status Scaler(Op& op) {
  Value x = op.input(0);
  if (x.type != DataType::kFloat64) x = op.Cast(x, DataType::kFloat32);
  if (op.Find<std::vector<float>>("offset") != nullptr)
    x = op.Map(MapOp::kSub, {x, PerColumn<float>(op, "offset", x)});
  if (op.Find<std::vector<float>>("scale") != nullptr)
    x = op.Map(MapOp::kMul, {x, PerColumn<float>(op, "scale", x)});
  return op.SetOutput(op.Cast(x, DataType::kFloat32));
}

absl::Status Imputer(Op& op) {
  const Value& x = op.input(0);
  if (!IsFloat(x.type)) {
    const Value replaced =
        op.Constant(Tensor::Of<int64_t>({}, {op.Int("replaced_value_int64")}));
    return op.SetOutput(op.Select(
        op.Map(MapOp::kEqual, {op.Cast(x, DataType::kInt64), replaced}),
        PerColumn<int64_t>(op, "imputed_value_int64s", x), x));
  }
  const float replaced = op.Float("replaced_value_float", 0);
  const Value is_missing = std::isnan(replaced)
                               ? op.Map(MapOp::kIsNan, {x})
                               : op.With(MapOp::kEqual, x, replaced);
  return op.SetOutput(op.Select(
      is_missing, PerColumn<float>(op, "imputed_value_floats", x), x));
}

absl::Status Binarizer(Op& op) {
  const Value& x = op.input(0);
  const Value real = IsFloat(x.type) ? x : op.Cast(x, DataType::kFloat64);
  return op.SetOutput(
      op.Cast(op.Map(MapOp::kLess,
                     {op.Scalar(real.type, op.Float("threshold", 0)), real}),
              x.type));
}

// A row whose norm is zero stays as it is. The sums are in order, since a
// reduction's would depend on the number of rows.
absl::Status Normalizer(Op& op) {
  enum class Norm : uint8_t { kMax, kL1, kL2 };
  INLAY_ASSIGN_OR_RETURN(const Norm kind,
                         op.Choice<Norm>("norm", {"MAX", "L1", "L2"}));
  const Value x = op.Cast(RealRows(op, op.input(0)), DataType::kFloat32);
  return op.SetOutput(Reshape(
      op,
      ForEachRow(op, "normalizer", {x}, x.shape[1], 2 * x.shape[1],
                 [kind, width = x.shape[1]](const Buffers&, const float* row,
                                            float* out) {
                   float norm = kind == Norm::kMax ? -kInfinity : 0;
                   for (const float value : absl::MakeSpan(row, width)) {
                     if (kind == Norm::kMax) {
                       norm = std::max(norm, value);
                     } else {
                       norm +=
                           kind == Norm::kL1 ? std::abs(value) : value * value;
                     }
                   }
                   if (kind == Norm::kL2) norm = std::sqrt(norm);
                   for (int64_t i = 0; i < width; ++i)
                     out[i] = norm != 0 ? row[i] / norm : row[i];
                 }),
      op.input(0).shape));
}

absl::Status ArrayFeatureExtractor(Op& op) {
  const Value& indices = op.input(1);
  Value x = op.input(0);
  if (x.rank() == 0) return Invalid("expected an array, got a scalar");
  if (indices.type != DataType::kInt64)
    return Invalid("expected int64 indices, got ", TypeName(indices.type));
  if (x.rank() == 1) x = Reshape(op, x, {1, x.size()});
  Shape shape = x.shape;
  shape.back() = indices.size();
  return op.SetOutput(
      op.Index(x, x.rank() - 1, Reshape(op, indices, {indices.size()}), shape));
}

// Each input is cut, or padded with zeros, to its width.
absl::Status FeatureVectorizer(Op& op) {
  const Ints widths = op.IntList("inputdimensions");
  INLAY_RETURN_IF_ERROR(
      ExpectCount("inputdimensions", widths.size(), op.inputs().size()));
  std::vector<Value> parts;
  for (const Value& x : op.inputs()) {
    const int64_t width = widths[parts.size()];
    if (width < 0) return Invalid("inputdimensions is negative");
    const Shape shape = x.rank() < 2
                            ? Shape{1, x.size()}
                            : Shape{x.shape[0], CountBetween(x.shape, 1)};
    const int64_t kept = std::min(width, shape[1]);
    const Value part = Slice(
        op, Reshape(op, op.Cast(x, DataType::kFloat32), shape), 1, {0, kept});
    parts.push_back(
        PadWith(op, part, {0, 0}, {0, width - kept}, op.Scalar(part.type, 0)));
  }
  INLAY_RETURN_IF_ERROR(op.status());
  INLAY_RETURN_IF_ERROR(CheckJoin(parts, 1));
  return op.SetOutput(Concat(op, parts, 1));
}

constexpr OpDef kPreprocessingOps[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", "xx", "", ArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", "x", "threshold:float", Binarizer},
    {"ai.onnx.ml.FeatureVectorizer", "x+", "inputdimensions:ints",
     FeatureVectorizer},
    {"ai.onnx.ml.Imputer", "x",
     "imputed_value_floats:floats imputed_value_int64s:ints "
     "replaced_value_float:float replaced_value_int64:int",
     Imputer},
    {"ai.onnx.ml.Normalizer", "x", "norm:string", Normalizer},
    {"ai.onnx.ml.Scaler", "x", "offset:floats scale:floats", Scaler},
};

}  // namespace

absl::Span<const OpDef> PreprocessingOps() { return kPreprocessingOps; }

}  // namespace inlay
