// A dense, row-major array, and what a model declares about one.
#ifndef INLAY_TENSOR_H_
#define INLAY_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/data_type.h"
#include "inlay/shape.h"

namespace inlay {

// Copies share their elements. The shape is always valid and matches the data.
//
// Strings lie one after another, each behind its 32-bit length, as in the Open
// Inference Protocol.
class Tensor {
 public:
  // An empty float32 vector.
  Tensor() = default;

  // Numbers are uninitialised, and strings are empty.
  static absl::StatusOr<Tensor> Allocate(DataType type, Shape shape);

  // Refers to `bytes` bytes at `data` without copying; fails unless they are
  // the elements of `shape`. Numbers are aligned to their size. `owner` keeps
  // them alive; with none, the caller does.
  static absl::StatusOr<Tensor> Wrap(DataType type, Shape shape,
                                     const void* data, size_t bytes,
                                     std::shared_ptr<const void> owner = {});

  // A copy of `values`. A shape of another size is a bug, and throws;
  // for sizes that come from outside, use Wrap or Allocate.
  template <typename T>
  static Tensor Of(Shape shape, absl::Span<const T> values) {
    return Wrap(TypeOf<T>(), std::move(shape), values.data(),
                values.size() * sizeof(T))
        .value()
        .Copy();
  }

  // A copy of `values`. Fails unless `shape` has that many elements.
  static absl::StatusOr<Tensor> OfStrings(
      Shape shape, absl::Span<const absl::string_view> values);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return ElementCount(shape_); }
  int64_t byte_size() const { return size() * SizeOf(type_) + string_bytes_; }

  template <typename T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_.get());
  }
  // The bytes as elements of T, with no conversion.
  template <typename T>
  absl::Span<const T> values() const {
    return absl::Span<const T>(data<T>(), byte_size() / sizeof(T));
  }
  // Of a tensor of strings. They last as long as it does.
  std::vector<absl::string_view> strings() const;
  // Only for whoever allocated the tensor, before sharing it.
  template <typename T = std::byte>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }

  // The same elements under another shape. As in Of, its size must match.
  Tensor Reshaped(Shape shape) const;

 private:
  Tensor Copy() const;

  Tensor(DataType type, Shape shape, std::shared_ptr<const void> data)
      : type_(type), shape_(std::move(shape)), data_(std::move(data)) {}

  DataType type_ = DataType::kFloat32;
  Shape shape_ = {0};
  std::shared_ptr<const void> data_;
  int64_t string_bytes_ = 0;  // Besides their lengths.
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// One axis of a model's input or output.
struct Dim {
  static constexpr int64_t kAny = -1;

  int64_t size = kAny;
  std::string name;  // Such as "batch"; may be empty.
};

struct TensorSpec {
  std::string name;
  DataType type = DataType::kFloat32;
  std::optional<std::vector<Dim>> dims;  // None if even the rank is open.
  // Of a classifier's scores: the class of each column. Otherwise empty.
  std::vector<std::string> labels = {};
};

// "[batch,3,224,224]", with "?" for an open axis that has no name, and "[...]"
// for an open rank.
std::string DimsString(const TensorSpec& spec);

}  // namespace inlay

#endif  // INLAY_TENSOR_H_
