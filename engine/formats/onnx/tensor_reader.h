// Reads the tensors of an ONNX file, from inside it or from files beside it.
#ifndef ENGINE_FORMATS_ONNX_TENSOR_READER_H_
#define ENGINE_FORMATS_ONNX_TENSOR_READER_H_

#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/formats/model_source.h"
#include "engine/formats/onnx/onnx.pb.h"
#include "inlay/tensor.h"

namespace inlay {

class TensorReader {
 public:
  explicit TensorReader(ModelSource& source) : source_(source) {}

  // Takes the raw bytes out of `data`, to spare a copy. Reading it again,
  // as each call of a function does, gives the same tensor.
  absl::StatusOr<Tensor> Read(onnx::TensorData& data);
  // The same, with the zeros filled in.
  absl::StatusOr<Tensor> Read(onnx::SparseTensorData& data);

  // The elements of those that had 4 bits, and are now int8.
  const absl::flat_hash_set<const void*>& widened() const { return widened_; }

 private:
  absl::StatusOr<Tensor> ReadExternal(const onnx::TensorData& data,
                                      DataType type, const Shape& shape);
  absl::StatusOr<std::filesystem::path> Locate(const std::string& name) const;

  ModelSource& source_;
  absl::flat_hash_map<const google::protobuf::MessageLite*, Tensor> tensors_;
  absl::flat_hash_set<const void*> widened_;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_TENSOR_READER_H_
