// The layers that ONNX Runtime's optimiser leaves in files, taken apart again.
// Planning fuses their steps like any others.
#include <vector>

#include "engine/ops/activations.h"
#include "engine/ops/convolution.h"
#include "engine/ops/indexing.h"
#include "engine/ops/product.h"
#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

using enum MapOp;

template <bool kByTanh>
absl::Status BiasGelu(Op& op) {
  return op.SetOutput(Gelu(op, WithBias(op, op.input(0), 1), kByTanh));
}

absl::Status QuickGelu(Op& op) {
  return op.SetOutput(
      Activate(op, "Swish", op.input(0), {op.Float("alpha", 1.702F)}));
}

absl::Status FusedMatMul(Op& op) {
  const auto operand = [&](size_t i, const char* batch, const char* matrix) {
    const Value& x = op.input(i);
    const bool moves = op.Int(batch) != 0 && x.rank() > 2;
    return Transposed(op, moves ? MoveAxis(op, x, 0, x.rank() - 2) : x,
                      op.Int(matrix) != 0);
  };
  const Value a = operand(0, "transBatchA", "transA");
  return op.SetOutput(ScaledBy(
      op, Multiply(op, a, operand(1, "transBatchB", "transB")), "alpha"));
}

Value Activated(Op& op, const Value& x, absl::Span<const float> parameters) {
  const std::string name = op.String("activation", "");
  return name.empty() ? x : Activate(op, name, x, parameters);
}

absl::Status FusedConv(Op& op) {
  INLAY_ASSIGN_OR_RETURN(Value result, Convolution(op));
  result = ChannelsFirst(op, result);
  if (op.has_input(3)) result = op.Map(kAdd, {result, op.input(3)});
  const auto* parameters = op.Find<std::vector<float>>("activation_params");
  return op.SetOutput(Activated(
      op, result, parameters != nullptr ? *parameters : std::vector<float>()));
}

absl::Status FusedGemm(Op& op) {
  std::vector<float> parameters;
  for (const char* name :
       {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const auto* value = op.Find<float>(name)) parameters.push_back(*value);
  }
  if (!parameters.empty() && op.Find<float>("activation_alpha") == nullptr) {
    return Unsupported(
        "an activation's second parameter is supported only with its first");
  }
  return op.SetOutput(Activated(op, GeneralProduct(op), parameters));
}

// Over the last axis, and then times input `scale`.
Value Normalized(Op& op, NormalizeOp norm, const Value& x, size_t scale) {
  const int64_t length = x.rank() > 0 ? x.shape.back() : 1;
  op.Fail(ExpectShape(op.input(scale), {length}, "gamma"));
  return op.Map(kMul,
                {op.Normalize(norm, x, length, op.Float("epsilon", 1e-12F)),
                 op.Widened(op.input(scale))});
}

template <NormalizeOp kNorm>
absl::Status SkipNormalization(Op& op) {
  if (op.has_output(1) || op.has_output(2)) {
    return Unsupported("the outputs mean and inv_std_var are not supported");
  }
  constexpr bool kHasBeta = kNorm == NormalizeOp::kLayerNorm;
  const Value sum =
      op.Map(kAdd, {WithBias(op, op.input(0), kHasBeta ? 4 : 3), op.input(1)});
  INLAY_RETURN_IF_ERROR(op.SetOutput(sum, 3));
  const Value scaled = Normalized(op, kNorm, sum, 2);
  return op.SetOutput(kHasBeta ? WithBias(op, scaled, 3) : scaled);
}

absl::Status EmbedLayerNormalization(Op& op) {
  const Value& ids = op.input(0);
  const DataType type = op.input(2).type;
  INLAY_RETURN_IF_ERROR(ExpectRank(ids, 2, "input_ids"));
  const auto embedded = [&](size_t table, const Value& indices) {
    op.Fail(ExpectRank(op.input(table), 2, "an embedding"));
    return op.ok() ? op.Widened(Take(op, op.input(table), 0, indices))
                   : indices;
  };
  const Value positions =
      op.has_input(8) ? Indices(op, 8) : Positions(op, ids.shape[1]);
  Value sum =
      op.Map(kAdd, {embedded(2, Indices(op, 0)), embedded(3, positions)});
  if (op.has_input(1)) sum = op.Map(kAdd, {sum, embedded(4, Indices(op, 1))});
  const Value result =
      op.Map(kAdd, {Normalized(op, NormalizeOp::kLayerNorm, sum, 5),
                    op.Widened(op.input(6))});

  const Value mask =
      op.has_input(7) ? op.input(7) : Fill(op, DataType::kInt32, ids.shape, 0);
  INLAY_RETURN_IF_ERROR(op.status());
  INLAY_RETURN_IF_ERROR(ExpectShape(mask, ids.shape, "a mask"));
  const Value lengths =
      ReduceAxes(op, ReduceOp::kSum,
                 op.Cast(op.With(kEqual, mask, 1), DataType::kInt32), {1});
  return op.SetOutputs({op.Cast(result, type),
                        Reshape(op, lengths, {ids.shape[0]}),
                        op.Cast(sum, type)});
}

constexpr OpDef kOps[] = {
    {"com.microsoft.BiasGelu", "xx", "", Wide<BiasGelu<false>>},
    {"com.microsoft.EmbedLayerNormalization", "x|xXXxXXxx",
     "epsilon:float mask_index_type:int", EmbedLayerNormalization, 3},
    {"com.microsoft.FastGelu", "x|x", "", Wide<BiasGelu<true>>},
    {"com.microsoft.FusedConv", "xx|xx",
     "activation:string activation_params:floats auto_pad:string "
     "dilations:ints group:int kernel_shape:ints pads:ints strides:ints",
     Wide<FusedConv>},
    {"com.microsoft.FusedGemm", "xx|x",
     "activation:string activation_alpha:float activation_beta:float "
     "activation_gamma:float alpha:float beta:float transA:int transB:int",
     Wide<FusedGemm>},
    {"com.microsoft.FusedMatMul", "xx",
     "alpha:float transA:int transB:int transBatchA:int transBatchB:int",
     Wide<FusedMatMul>},
    {"com.microsoft.Gelu", "x", "", Wide<BiasGelu<false>>},
    {"com.microsoft.QuickGelu", "x", "alpha:float", Wide<QuickGelu>},
    {"com.microsoft.SkipLayerNormalization", "xxx|xx", "epsilon:float",
     Wide<SkipNormalization<NormalizeOp::kLayerNorm>>, 4},
    {"com.microsoft.SkipSimplifiedLayerNormalization", "xxx|x", "epsilon:float",
     Wide<SkipNormalization<NormalizeOp::kRmsNorm>>, 4},
};

}  // namespace

absl::Span<const OpDef> FusedLayerOps() { return kOps; }

}  // namespace inlay
