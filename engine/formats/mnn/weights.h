// The constants of an MNN file, which may be compressed, or in a file beside
// it.
#ifndef ENGINE_FORMATS_MNN_WEIGHTS_H_
#define ENGINE_FORMATS_MNN_WEIGHTS_H_

#include <string>

#include "engine/formats/flat.h"
#include "engine/formats/mnn/mnn_generated.h"
#include "engine/formats/model_source.h"
#include "inlay/tensor.h"

namespace inlay::mnn {

// MNN holds every wider integer, and bool, as int32, and doubles as floats.
absl::StatusOr<DataType> TypeFrom(int code);

// All that it reads is charged first.
class Weights {
 public:
  using External = flatbuffers::Vector<int64_t>;

  explicit Weights(ModelSource& source)
      : path_(source.path + ".weight"), source_(source) {}

  absl::StatusOr<Tensor> Read(const Blob& blob);

  // A list, which is `piece` of `external` if there is that.
  template <typename T>
  absl::StatusOr<Tensor> List(const flatbuffers::Vector<T>* list,
                              const External* external = nullptr,
                              int piece = 0) {
    return Load(TypeOf<T>(), list != nullptr ? list->Data() : nullptr,
                CountOf(list) * sizeof(T), external, piece);
  }

  // Each equal run of int8 codes has a scale, after its least value if it has
  // offsets. The factor applies to all.
  struct Coded {
    Tensor codes;
    Tensor scales;
    bool has_offsets;
    float factor;
  };
  absl::StatusOr<Coded> Codes(const Convolution& convolution);

  // Both are lists of float32.
  absl::StatusOr<Tensor> Filters(const Convolution& convolution);
  absl::StatusOr<Tensor> Bias(const Convolution& convolution);

 private:
  absl::StatusOr<Tensor> Allocate(DataType type, int64_t count);
  absl::StatusOr<Tensor> Load(DataType type, const void* data, int64_t bytes,
                              const External* external, int piece);
  absl::StatusOr<Tensor> FromHalves(const Tensor& bytes);
  absl::StatusOr<Tensor> FromPalette(const Tensor& bytes, bool wide_shape);

  const std::string path_;
  ModelSource& source_;
};

}  // namespace inlay::mnn

#endif  // ENGINE_FORMATS_MNN_WEIGHTS_H_
