#include "engine/formats/tflite/tensors.h"

#include <algorithm>

#include "engine/graph/type_codes.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/types.h"

namespace inlay::tflite {

absl::StatusOr<int64_t> TypeCodeOf(const TensorInfo& tensor) {
  // By TFLite's own codes. Resources, variants and 4-bit integers have none.
  constexpr int64_t kCodes[] = {1,  10, 6,  2, 7, 8,  9, 5, 14, 3,
                                11, 15, 13, 0, 0, 12, 4, 0, 16};
  if (tensor.type() < 0 || tensor.type() >= std::ssize(kCodes) ||
      kCodes[tensor.type()] == 0) {
    return Unsupported("TFLite's element type ", int{tensor.type()},
                       " is not supported");
  }
  return kCodes[tensor.type()];
}

bool IsQuantized(const TensorInfo& tensor) {
  const Quantization* quantization = tensor.quantization();
  if (quantization == nullptr ||
      (CountOf(quantization->scales()) == 0 && quantization->scheme() == 0))
    return false;
  return IsInteger(TypeFromCode(TypeCodeOf(tensor).value_or(0))
                       .value_or(DataType::kFloat32));
}

absl::StatusOr<File> File::Read(const std::string& path, int64_t size,
                                MemoryBudget::Charge& charge) {
  INLAY_ASSIGN_OR_RETURN(
      Buffer bytes, ReadVerified(path, size, VerifyModelBuffer, "a TFLite"));
  return File(std::move(bytes), charge);
}

absl::StatusOr<Tensor> File::Constant(const TensorInfo& tensor) {
  if (tensor.is_variable() || tensor.sparsity() != nullptr)
    return Unsupported("variables and sparse tensors are not supported");
  INLAY_ASSIGN_OR_RETURN(const int64_t code, TypeCodeOf(tensor));
  INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(code));
  INLAY_ASSIGN_OR_RETURN(const Bytes* buffer,
                         Item(model().buffers(), tensor.buffer(), "buffer"));
  const std::vector<int64_t> extents = Listed(tensor.shape());
  const Shape shape(extents.begin(), extents.end());
  if (buffer->offset() <= 1) {
    return Copy(type, shape,
                buffer->data() != nullptr ? buffer->data()->data() : nullptr,
                CountOf(buffer->data()));
  }
  const auto size = static_cast<uint64_t>(bytes_.size());
  if (buffer->offset() > size || buffer->size() > size - buffer->offset())
    return Invalid("the file is truncated");
  return Copy(type, shape, bytes_.data() + buffer->offset(), buffer->size());
}

absl::StatusOr<std::pair<Tensor, Tensor>> File::Parameters(
    const TensorInfo& tensor) {
  const Quantization& given = *tensor.quantization();
  if (given.scheme() != 0)
    return Unsupported("quantisation by blocks is not supported");
  const int64_t count = CountOf(given.scales());
  const int64_t zeros = CountOf(given.zero_points());
  INLAY_ASSIGN_OR_RETURN(
      Tensor scales, Copy(DataType::kFloat32, {count}, given.scales()->Data(),
                          count * sizeof(float)));
  Tensor points = no_zero_point_;
  if (zeros != 0) {
    INLAY_ASSIGN_OR_RETURN(
        points, Copy(DataType::kInt64, {zeros}, given.zero_points()->Data(),
                     zeros * sizeof(int64_t)));
  }
  INLAY_ASSIGN_OR_RETURN(const int64_t code, TypeCodeOf(tensor));
  INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(code));
  if (IsByte(type) && (points.size() == 1 || points.size() == count)) {
    INLAY_ASSIGN_OR_RETURN(points, AsBytes(points, type, count));
  }
  return std::pair(scales, points);
}

absl::StatusOr<Tensor> File::AsBytes(const Tensor& points, DataType type,
                                     int64_t count) {
  const auto [entry, added] =
      byte_points_.try_emplace({points.data(), count, type}, points);
  if (!added) return entry->second;
  const auto given = points.values<int64_t>();
  const auto fits = [&](int64_t point) {
    return ByteValue(type, static_cast<uint8_t>(point)) == point;
  };
  if (!std::ranges::all_of(given, fits)) return points;
  INLAY_RETURN_IF_ERROR(charge_->Add(count));
  INLAY_ASSIGN_OR_RETURN(entry->second, Tensor::Allocate(type, {count}));
  for (int64_t i = 0; i < count; ++i)
    entry->second.mutable_data<uint8_t>()[i] = given[i % given.size()];
  return entry->second;
}

absl::StatusOr<Tensor> File::Copy(DataType type, Shape shape, const void* data,
                                  uint64_t size) {
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  if (size != static_cast<uint64_t>(bytes)) {
    return Invalid("expected ", bytes, " bytes for ", TypeName(type), " ",
                   ShapeString(shape), ", got ", size);
  }
  const auto [copy, added] = copies_.try_emplace({data, size, type});
  if (added) {
    INLAY_RETURN_IF_ERROR(charge_->Add(bytes));
    INLAY_ASSIGN_OR_RETURN(copy->second, Tensor::Allocate(type, shape));
    auto* to = copy->second.mutable_data<uint8_t>();
    std::copy_n(static_cast<const uint8_t*>(data), bytes, to);
    for (int64_t i = 0; type == DataType::kBool && i < bytes; ++i)
      to[i] = to[i] != 0 ? 1 : 0;
  }
  return copy->second.Reshaped(std::move(shape));
}

}  // namespace inlay::tflite
