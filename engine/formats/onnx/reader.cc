#include "engine/formats/onnx/reader.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/match.h"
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

// Says why a file that does not parse is not a model.
absl::Status Diagnose(std::ifstream& file) {
  std::string start(32, '\0');
  file.clear();
  file.seekg(0).read(start.data(), std::ssize(start));
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return Invalid(
        "this is a Git LFS pointer, not the model; run `git lfs pull`");
  }
  return Invalid("not an ONNX model, or truncated");
}

}  // namespace

absl::StatusOr<Graph> ReadOnnx(const std::string& path, MemoryBudget& memory) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(error.message());
  if (size == 0) return Invalid("the file is empty");
  if (size > INT_MAX) {
    return Invalid(
        "the file is over ONNX's limit of 2 GiB; save its weights "
        "as external data");
  }
  MemoryBudget::Charge charge(memory, MemoryBudget::Use::kWeights);
  INLAY_RETURN_IF_ERROR(charge.Add(static_cast<int64_t>(size)));
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::PermissionDeniedError(std::generic_category().message(errno));
  }
  onnx::Model model;
  if (!Parse(file, model) || !model.has_graph()) return Diagnose(file);
  if (model.graph().outputs().empty()) {
    return Invalid("the model has no outputs");
  }
  TensorReader tensors(path, charge);
  return ReadGraph(model, tensors);
}

}  // namespace inlay
