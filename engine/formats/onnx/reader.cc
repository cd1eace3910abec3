#include "engine/formats/onnx/reader.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <cerrno>
#include <climits>
#include <fstream>

#include "engine/formats/onnx/graph_reader.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

bool Parse(std::ifstream& file, onnx::Model& model) {
  // Each subgraph takes three. This leaves the graph's reader to name its
  // limit.
  constexpr int kMaxMessageDepth = 1000;
  google::protobuf::io::IstreamInputStream bytes(&file);
  google::protobuf::io::CodedInputStream stream(&bytes);
  stream.SetRecursionLimit(kMaxMessageDepth);
  return model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

}  // namespace

absl::StatusOr<Graph> ReadOnnx(ModelSource& source) {
  if (source.size > INT_MAX) {
    return Invalid(
        "the file is over ONNX's limit of 2 GiB; save its weights "
        "as external data");
  }
  std::ifstream file(source.path, std::ios::binary);
  onnx::Model model;
  if (!Parse(file, model) || !model.has_graph())
    return Invalid("not an ONNX model, or truncated");
  if (model.graph().outputs().empty()) {
    return Invalid("the model has no outputs");
  }
  TensorReader tensors(source);
  return ReadGraph(model, tensors, source.options.given_inputs);
}

}  // namespace inlay
