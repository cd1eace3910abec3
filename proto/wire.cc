#include "proto/wire.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {

static_assert(std::endian::native == std::endian::little,
              "raw tensors are little-endian, and are used in place");

absl::Status CheckMessageSize(absl::string_view kind, size_t bytes) {
  if (bytes <= kMaxMessageBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the ", kind, " needs ", bytes, " bytes, but is limited to 2 GiB"));
}

const char* WireName(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::kFloat32: return "FP32";
    case DataType::kFloat64: return "FP64";
    case DataType::kFloat16: return "FP16";
    case DataType::kBFloat16: return "BF16";
    case DataType::kInt8: return "INT8";
    case DataType::kInt16: return "INT16";
    case DataType::kInt32: return "INT32";
    case DataType::kInt64: return "INT64";
    case DataType::kUint8: return "UINT8";
    case DataType::kUint16: return "UINT16";
    case DataType::kUint32: return "UINT32";
    case DataType::kUint64: return "UINT64";
    case DataType::kString: return "BYTES";
    case DataType::kBool: break;
  }
  // clang-format on
  return "BOOL";
}

std::optional<DataType> TypeFromWireName(absl::string_view name) {
  for (int i = 0; i < kDataTypeCount; ++i) {
    const auto type = static_cast<DataType>(i);
    if (name == WireName(type)) return type;
  }
  return std::nullopt;
}

absl::Status CheckBools(const Tensor& tensor) {
  if (tensor.type() != DataType::kBool) return absl::OkStatus();
  const auto bytes = tensor.values<uint8_t>();
  const auto* bad = std::ranges::find_if(bytes, [](int b) { return b > 1; });
  if (bad == bytes.end()) return absl::OkStatus();
  return Invalid("expected a boolean byte of 0 or 1 at index ",
                 bad - bytes.begin(), ", got ", int{*bad});
}

absl::StatusOr<Tensor> WrapRaw(DataType type, IntSpan shape,
                               absl::string_view raw,
                               std::shared_ptr<const void> owner) {
  // Before the shape is copied, since it may be of any length.
  INLAY_RETURN_IF_ERROR(CheckedByteSize(type, shape).status());
  INLAY_ASSIGN_OR_RETURN(
      Tensor tensor, Tensor::Wrap(type, Shape(shape.begin(), shape.end()),
                                  raw.data(), raw.size(), std::move(owner)));
  INLAY_RETURN_IF_ERROR(CheckBools(tensor));
  return tensor;
}

}  // namespace inlay
