#include "engine/formats/onnx/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/formats/onnx/nibbles.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

template <typename T>
const auto& TypedField(const onnx::TensorData& data) {
  if constexpr (std::is_same_v<T, float>) {
    return data.floats();
  } else if constexpr (std::is_same_v<T, double>) {
    return data.doubles();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return data.int64s();
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) >= 4) {
    return data.uint64s();
  } else {
    return data.int32s();
  }
}

template <typename T>
absl::StatusOr<Tensor> ReadTypedValues(const onnx::TensorData& data,
                                       const Shape& shape) {
  const auto& field = TypedField<T>(data);
  if (field.size() != ElementCount(shape)) {
    return Invalid("expected ", ElementCount(shape), " values for shape ",
                   ShapeString(shape), ", got ", field.size());
  }
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(TypeOf<T>(), shape));
  std::transform(field.begin(), field.end(), tensor.mutable_data<T>(),
                 [](auto value) {
                   if constexpr (std::is_arithmetic_v<T>) {
                     return static_cast<T>(value);
                   } else {
                     return std::bit_cast<T>(static_cast<uint16_t>(value));
                   }
                 });
  return tensor;
}

absl::StatusOr<Tensor> TakeRaw(onnx::TensorData& data, DataType type,
                               const Shape& shape) {
  const std::shared_ptr<std::string> raw(data.release_raw());
  return Tensor::Wrap(type, shape, raw->data(), raw->size(), raw);
}

// The row-major positions, in a tensor of `shape`, of `count` sparse values.
absl::StatusOr<std::vector<int64_t>> SparsePositions(const Tensor& indices,
                                                     int64_t count,
                                                     const Shape& shape) {
  const bool flat = indices.shape() == Shape{count};
  const Shape bounds = flat ? Shape{ElementCount(shape)} : shape;
  if (!flat && indices.shape() != Shape{count, std::ssize(shape)}) {
    return Invalid("indices of shape ", ShapeString(indices.shape()),
                   " do not fit ", count, " values in shape ",
                   ShapeString(shape));
  }
  if (indices.type() == DataType::kString)
    return Invalid("expected indices, got strings");
  std::vector<int64_t> positions(count);
  // ONNX Runtime writes the narrowest type that holds them.
  const absl::Status status = VisitType(indices.type(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      const T* next = indices.data<T>();
      for (int64_t& position : positions) {
        for (const int64_t bound : bounds) {
          const int64_t index = *next++;
          if (index < 0 || index >= bound)
            return Invalid("index ", index, " is outside a length of ", bound);
          position = position * bound + index;
        }
      }
      return absl::OkStatus();
    }
    return Invalid("expected signed indices, got ", TypeName(indices.type()));
  });
  INLAY_RETURN_IF_ERROR(status);
  return positions;
}

struct Extent {
  std::string file;
  int64_t offset = 0;
  std::optional<int64_t> length;
};

absl::StatusOr<Extent> ReadExtent(const onnx::TensorData& data) {
  Extent extent;
  for (const onnx::Setting& setting : data.external()) {
    if (setting.key() == "location") extent.file = setting.value();
    if (setting.key() != "offset" && setting.key() != "length") continue;
    int64_t& number =
        setting.key() == "offset" ? extent.offset : extent.length.emplace();
    if (!absl::SimpleAtoi(setting.value(), &number) || number < 0) {
      return Invalid("the ", setting.key(), " of its data is not a count");
    }
  }
  return extent;
}

// The kernel alone resolves the folders in these paths. A link into another
// mount namespace, such as /proc/PID/root, reads as a path that means something
// else here, so no path is made canonical, and folders are compared by inode.

// The folder that holds a file itself, and not a link to it.
absl::StatusOr<fs::path> RealFolder(fs::path file) {
  std::error_code error;
  if (!fs::exists(fs::status(file, error)))
    return absl::NotFoundError(error.message());
  constexpr int kMaxLinks = 40;  // Linux's own limit.
  for (int i = 0; i < kMaxLinks && fs::is_symlink(file, error); ++i)
    file = file.parent_path() / fs::read_symlink(file, error);
  if (error) return absl::NotFoundError(error.message());
  return file.parent_path() / ".";
}

bool IsInside(fs::path inner, const fs::path& outer) {
  std::error_code error;
  while (!fs::equivalent(inner, outer, error)) {
    const fs::path parent = inner / "..";
    if (error || fs::equivalent(inner, parent, error)) return false;
    inner = parent;
  }
  return true;
}

}  // namespace

absl::StatusOr<Tensor> TensorReader::Read(onnx::TensorData& data) {
  if (const auto known = tensors_.find(&data); known != tensors_.end()) {
    return known->second;
  }
  const Shape shape(data.dims().begin(), data.dims().end());
  if (data.type() == kStringCode)
    return Tensor::OfStrings(
        shape, std::vector<absl::string_view>(data.strings().begin(),
                                              data.strings().end()));
  const auto read = [&](DataType type, const Shape& stored) {
    if (data.location() != 0) return ReadExternal(data, type, stored);
    if (data.has_raw()) return TakeRaw(data, type, stored);
    return VisitType(
        type, [&]<typename T>(T) { return ReadTypedValues<T>(data, stored); });
  };
  if (data.type() == kUint4Code || data.type() == kInt4Code) {
    INLAY_ASSIGN_OR_RETURN(const int64_t count,
                           CheckedByteSize(DataType::kInt8, shape));
    INLAY_ASSIGN_OR_RETURN(const Tensor bytes,
                           read(DataType::kUint8, {CeilDiv(count, 2)}));
    INLAY_RETURN_IF_ERROR(source_.charge.Add(bytes.size()));
    INLAY_ASSIGN_OR_RETURN(
        const Tensor levels,
        WidenNibbles(bytes, data.type() == kInt4Code, shape));
    widened_.insert(levels.data());
    return tensors_[&data] = levels;
  }
  INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(data.type()));
  INLAY_RETURN_IF_ERROR(CheckedByteSize(type, shape).status());
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, read(type, shape));
  if (type == DataType::kBool) {
    for (uint8_t& byte :
         absl::MakeSpan(tensor.mutable_data<uint8_t>(), tensor.size())) {
      byte = byte != 0 ? 1 : 0;
    }
  }
  return tensors_[&data] = tensor;
}

absl::StatusOr<Tensor> TensorReader::Read(onnx::SparseTensorData& data) {
  if (const auto known = tensors_.find(&data); known != tensors_.end()) {
    return known->second;
  }
  INLAY_ASSIGN_OR_RETURN(const Tensor values, Read(*data.mutable_values()));
  if (values.type() == DataType::kString || widened_.contains(values.data()))
    return Unsupported("sparse strings and 4-bit numbers are not supported");
  const Shape shape(data.dims().begin(), data.dims().end());
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes,
                         CheckedByteSize(values.type(), shape));
  std::vector<int64_t> positions;
  if (values.size() > 0) {
    INLAY_ASSIGN_OR_RETURN(const Tensor indices, Read(*data.mutable_indices()));
    INLAY_ASSIGN_OR_RETURN(positions,
                           SparsePositions(indices, values.size(), shape));
  }
  INLAY_RETURN_IF_ERROR(source_.charge.Add(bytes));
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(values.type(), shape));
  std::fill_n(tensor.mutable_data<char>(), bytes, 0);
  const int64_t size = SizeOf(values.type());
  for (int64_t i = 0; i < values.size(); ++i) {
    std::copy_n(values.data<char>() + i * size, size,
                tensor.mutable_data<char>() + positions[i] * size);
  }
  return tensors_[&data] = tensor;
}

absl::StatusOr<Tensor> TensorReader::ReadExternal(const onnx::TensorData& data,
                                                  DataType type,
                                                  const Shape& shape) {
  INLAY_ASSIGN_OR_RETURN(const Extent extent, ReadExtent(data));
  const int64_t bytes = ElementCount(shape) * SizeOf(type);
  if (extent.length.value_or(bytes) != bytes) {
    return Invalid("expected ", bytes, " bytes for ", TypeName(type), " ",
                   ShapeString(shape), ", got ", *extent.length);
  }
  const std::string label =
      absl::StrCat("the weights file ", Quote(extent.file));
  const absl::StatusOr<fs::path> path = Locate(extent.file);
  if (!path.ok()) return Annotate(path.status(), label);
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(*path, error));
  if (error) return absl::ErrnoToStatus(error.value(), label);
  if (extent.offset > size - bytes) {
    return Invalid(label, " is truncated: it has ", size, " bytes, but ", bytes,
                   " are wanted from offset ", extent.offset);
  }
  INLAY_RETURN_IF_ERROR(source_.charge.Add(bytes));
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, shape));
  std::ifstream file(*path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, label);
  if (!file.seekg(extent.offset).read(tensor.mutable_data<char>(), bytes)) {
    return Invalid(label, " could not be read to its end");
  }
  return tensor;
}

// A link may lead into the model's folder, as in a Kubernetes volume, or into
// the folder that the model's own link leads to, as in a Hugging Face cache.
absl::StatusOr<fs::path> TensorReader::Locate(const std::string& name) const {
  const fs::path relative = fs::path(name).lexically_normal();
  const absl::Status outside = Invalid("it is outside the model's folder");
  if (name.empty() || name.find('\0') != std::string::npos ||
      relative.is_absolute() || *relative.begin() == "..") {
    return outside;
  }
  const fs::path model = source_.path;
  const fs::path file = model.parent_path() / relative;
  source_.Note(file);
  INLAY_ASSIGN_OR_RETURN(const fs::path folder, RealFolder(file));
  INLAY_ASSIGN_OR_RETURN(const fs::path model_folder, RealFolder(model));
  if (IsInside(folder, model.parent_path() / ".") ||
      IsInside(folder, model_folder)) {
    return file;
  }
  return outside;
}

}  // namespace inlay
