// The operators that Inlay has.
#ifndef ENGINE_OPS_REGISTRY_H_
#define ENGINE_OPS_REGISTRY_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/ops/op.h"

namespace inlay {

// The families, one to a source file. Operators that ONNX lacks are in the
// domain "inlay".
absl::Span<const OpDef> ActivationOps();
absl::Span<const OpDef> AttentionOps();
absl::Span<const OpDef> BitOps();
absl::Span<const OpDef> BlockOps();
absl::Span<const OpDef> BlockwiseOps();
absl::Span<const OpDef> ControlOps();
absl::Span<const OpDef> ConvolutionOps();
absl::Span<const OpDef> CumulativeOps();
absl::Span<const OpDef> DecoderOps();
absl::Span<const OpDef> EinsumOps();
absl::Span<const OpDef> ElementwiseOps();
absl::Span<const OpDef> FusedAttentionOps();
absl::Span<const OpDef> FusedLayerOps();
absl::Span<const OpDef> GeneratorOps();
absl::Span<const OpDef> GroupQueryOps();
absl::Span<const OpDef> ImageOps();
absl::Span<const OpDef> IndexingOps();
absl::Span<const OpDef> JoiningOps();
absl::Span<const OpDef> LossOps();
absl::Span<const OpDef> NormalizationOps();
absl::Span<const OpDef> OrderingOps();
absl::Span<const OpDef> PoolingOps();
absl::Span<const OpDef> ProductOps();
absl::Span<const OpDef> QuantizedLayerOps();
absl::Span<const OpDef> QuantizedOps();
absl::Span<const OpDef> RandomOps();
absl::Span<const OpDef> RecurrentOps();
absl::Span<const OpDef> ReductionOps();
absl::Span<const OpDef> RoiOps();
absl::Span<const OpDef> ResizeOps();
absl::Span<const OpDef> SamplingOps();
absl::Span<const OpDef> ScatterOps();
absl::Span<const OpDef> SelectionOps();
absl::Span<const OpDef> TensorListOps();
absl::Span<const OpDef> ShapeOps();
absl::Span<const OpDef> SignalOps();
absl::Span<const OpDef> SliceOps();
absl::Span<const OpDef> StreamingOps();
absl::Span<const OpDef> StringOps();
absl::Span<const OpDef> EncoderOps();
absl::Span<const OpDef> LinearModelOps();
absl::Span<const OpDef> NgramOps();
absl::Span<const OpDef> PreprocessingOps();
absl::Span<const OpDef> ScoreOps();
absl::Span<const OpDef> TreeOps();

struct OpFamily {
  const char* title;
  absl::Span<const OpDef> (*ops)();
};
absl::Span<const OpFamily> OpFamilies();

// Null if there is none.
const OpDef* FindOp(std::string_view name);

// Checks each node's inputs, outputs and attributes against its definition,
// in subgraphs too. Whatever is unsupported is listed in one error.
absl::Status CheckOperators(const Graph& graph);

}  // namespace inlay

#endif  // ENGINE_OPS_REGISTRY_H_
