// Turns an ONNX file's graph into a Graph.
#ifndef ENGINE_FORMATS_ONNX_GRAPH_READER_H_
#define ENGINE_FORMATS_ONNX_GRAPH_READER_H_

#include "engine/formats/onnx/onnx.pb.h"
#include "engine/formats/onnx/tensor_reader.h"
#include "engine/graph/graph.h"

namespace inlay {

// Inlines the model's functions, and lists what each subgraph captures.
// `given_inputs` are as in ReadOptions.
absl::StatusOr<Graph> ReadGraph(onnx::Model& model, TensorReader& tensors,
                                absl::Span<const std::string> given_inputs);

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_GRAPH_READER_H_
