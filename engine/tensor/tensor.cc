#include "inlay/tensor.h"

#include "absl/strings/str_join.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"

namespace inlay {
namespace {

absl::Status CheckStrings(absl::string_view bytes, IntSpan shape) {
  const int64_t count = ElementCount(shape);
  for (int64_t i = 0; i < count; ++i) {
    if (!TakeString(bytes)) {
      return Invalid("expected ", count, " strings for shape ",
                     ShapeString(shape), ", each after its 4-byte length, but ",
                     "the bytes end within the one at index ", i);
    }
  }
  if (bytes.empty()) return absl::OkStatus();
  return Invalid("expected ", count, " strings for shape ", ShapeString(shape),
                 ", but ", bytes.size(), " more bytes follow them");
}

}  // namespace

absl::StatusOr<Tensor> Tensor::Allocate(DataType type, Shape shape) {
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  if (type == DataType::kString) {
    const auto lengths = std::make_shared<std::string>(bytes, '\0');
    return Wrap(type, std::move(shape), lengths->data(), bytes, lengths);
  }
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
  if (type == DataType::kString) {
    INLAY_RETURN_IF_ERROR(
        CheckStrings({static_cast<const char*>(data), bytes}, shape));
  } else if (bytes != static_cast<size_t>(expected)) {
    return Invalid("expected ", expected, " bytes for ", TypeName(type), " ",
                   ShapeString(shape), ", got ", bytes);
  }
  Tensor tensor(type, std::move(shape), {std::move(owner), data});
  tensor.string_bytes_ = static_cast<int64_t>(bytes) - expected;
  return tensor;
}

absl::StatusOr<Tensor> Tensor::OfStrings(
    Shape shape, absl::Span<const absl::string_view> values) {
  const auto bytes = std::make_shared<std::string>();
  for (const absl::string_view value : values) {
    if (value.size() > UINT32_MAX) return Invalid("a string is over 4 GiB");
    AppendString(value, *bytes);
  }
  return Wrap(DataType::kString, std::move(shape), bytes->data(), bytes->size(),
              bytes);
}

std::vector<absl::string_view> Tensor::strings() const {
  std::vector<absl::string_view> values;
  absl::string_view bytes(data<char>(), byte_size());
  while (const auto value = TakeString(bytes)) values.push_back(*value);
  return values;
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
