#include "inlay/tensor.h"

#include "absl/strings/str_join.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<Tensor> Tensor::Allocate(DataType type, Shape shape) {
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  // Planning makes hundreds of shape-sized tensors: those take one allocation.
  struct Small {
    int64_t words[8];
  };
  if (bytes <= int64_t{sizeof(Small)}) {
    return Tensor(type, std::move(shape), std::make_shared<Small>());
  }
  INLAY_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(bytes));
  const void* data = buffer.data();
  return Tensor(type, std::move(shape),
                {std::make_shared<Buffer>(std::move(buffer)), data});
}

absl::StatusOr<Tensor> Tensor::Wrap(DataType type, Shape shape,
                                    const void* data, size_t bytes,
                                    std::shared_ptr<const void> owner) {
  INLAY_ASSIGN_OR_RETURN(const int64_t expected, CheckedByteSize(type, shape));
  if (bytes != static_cast<size_t>(expected)) {
    return Invalid("expected ", expected, " bytes for ", TypeName(type), " ",
                   ShapeString(shape), ", got ", bytes);
  }
  return Tensor(type, std::move(shape), {std::move(owner), data});
}

Tensor Tensor::Reshaped(Shape shape) const {
  return Wrap(type_, std::move(shape), data(), byte_size(), data_).value();
}

Tensor Tensor::Copy() const {
  Tensor copy = Allocate(type_, shape_).value();
  std::copy_n(data(), byte_size(), copy.mutable_data());
  return copy;
}

std::string DimsString(const TensorSpec& spec) {
  if (!spec.dims) return "[...]";
  const auto append = [](std::string* text, const Dim& dim) {
    if (dim.size != Dim::kAny) {
      absl::StrAppend(text, dim.size);
    } else {
      absl::StrAppend(text, dim.name.empty() ? "?" : dim.name);
    }
  };
  return absl::StrCat("[", absl::StrJoin(*spec.dims, ",", append), "]");
}

}  // namespace inlay
