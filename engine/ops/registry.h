// The operators that Inlay has.
#ifndef ENGINE_OPS_REGISTRY_H_
#define ENGINE_OPS_REGISTRY_H_

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/ops/op.h"

namespace inlay {

// The families, one to a source file. Operators that ONNX lacks are in the
// domain "inlay".
absl::Span<const OpDef> BlockOps();
absl::Span<const OpDef> ConvolutionOps();
absl::Span<const OpDef> ElementwiseOps();
absl::Span<const OpDef> GeneratorOps();
absl::Span<const OpDef> IndexingOps();
absl::Span<const OpDef> JoiningOps();
absl::Span<const OpDef> NormalizationOps();
absl::Span<const OpDef> ProductOps();
absl::Span<const OpDef> ReductionOps();
absl::Span<const OpDef> SelectionOps();
absl::Span<const OpDef> ShapeOps();

// Null if there is none.
const OpDef* FindOp(std::string_view name);

// Sorted by name.
std::vector<const OpDef*> AllOps();

// Checks each node's inputs, outputs and attributes against its definition.
// Whatever is unsupported is listed in one error.
absl::Status CheckOperators(const Graph& graph);

}  // namespace inlay

#endif  // ENGINE_OPS_REGISTRY_H_
