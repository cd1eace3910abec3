// Changes to a graph, made once at load, that hold for every shape.
#ifndef ENGINE_REWRITE_REWRITE_H_
#define ENGINE_REWRITE_REWRITE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "engine/graph/graph.h"
#include "inlay/precision.h"

namespace inlay {

// Checks the graph's operators, and applies the passes below to it and its
// subgraphs. Afterwards no node is left to expand.
absl::Status Rewrite(Graph& graph, int64_t memory_limit,
                     Precision precision = Precision::kFloat32);

// Packs the constant weights of a language model's own operators, those that
// are quantised by blocks, and those that `precision` has quantised so.
absl::Status PackWeights(Graph& graph, Precision precision,
                         int64_t memory_limit);

// Makes each constant of strings one of ids in the graph's `strings`. Refuses a
// node that would take those for numbers.
absl::Status EncodeStrings(Graph& graph, bool is_subgraph);

// Computes the nodes whose inputs are all constants, except those that would
// make a small constant into a large one. With `may_not_run`, as for a branch,
// a node that fails is left to fail if it is reached. DequantizeLinear is
// computed only with `dequantizes`.
absl::Status FoldConstants(Graph& graph, int64_t memory_limit, bool may_not_run,
                           bool dequantizes);

// A convolution or product of a dequantised tensor and dequantised weights
// becomes one of the 8-bit numbers themselves, whose sums are then scaled.
// Numbers that are dequantised, moved and quantised again are only moved.
void UseInt8Products(Graph& graph);

// Gives a node's subgraphs the constants that they capture, so that those are
// folded and packed like any others.
void BindCapturedConstants(const Graph& graph, const Node& node);

// Drops the captures that none of a node's subgraphs reads.
void RemoveUnreadCaptures(Node& node);

// Inside a loop, a Slice's bounds may differ on every iteration. This keeps
// them out of the plan's key, which then holds only the result's shape.
void FreeSliceBounds(Graph& graph);

// Arithmetic on 16-bit floats is done in float32. This keeps its results so
// from one operator to the next, as ONNX Runtime does, and widens its
// constants. A value is still rounded by a Cast to 16 bits, and for any other
// reader.
void WidenHalves(Graph& graph, bool is_subgraph);

// Exporters read one dimension as Shape, Gather and often Unsqueeze. This makes
// that one node, since a transformer has a hundred to plan for each new length.
void ReadDimensionsDirectly(Graph& graph);

// Makes a written-out log-softmax one node. As written, it rounds a confident
// row's largest logarithm to 0. This is no fusion, since it is for every type.
void RecogniseLogSoftmax(Graph& graph);

// Folds a BatchNormalization into the weights of the convolution before it.
void MergeBatchNorms(Graph& graph);

// Keeps one of each set of equal small constants, and of equal nodes, and makes
// readers of an Identity read its input. The others are left dead.
void MergeDuplicates(Graph& graph);

}  // namespace inlay

#endif  // ENGINE_REWRITE_REWRITE_H_
