// Element types.
#ifndef INLAY_DATA_TYPE_H_
#define INLAY_DATA_TYPE_H_

#include <cstdint>
#include <cstdlib>
#include <type_traits>

#include "inlay/half.h"

namespace inlay {

enum class DataType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kBool,    // One byte, 0 or 1.
  kString,  // Any bytes, of any length. See Tensor::OfStrings.
};

namespace internal {  // It may change in any release.

// Returns `visit(T{})`, where T is the C++ type of `type`. Strings have none,
// so the caller deals with them first.
template <typename Visitor>
constexpr decltype(auto) VisitType(DataType type, Visitor&& visit) {
  // clang-format off
  switch (type) {
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBFloat16: return visit(BFloat16{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kBool: break;
    case DataType::kString: std::abort();
  }
  // clang-format on
  return visit(bool{});
}

}  // namespace internal

// The DataType of the C++ type T.
template <typename T>
consteval DataType TypeOf() {
  for (int i = 0;; ++i) {
    const auto type = static_cast<DataType>(i);
    if (internal::VisitType(
            type, []<typename U>(U) { return std::is_same_v<T, U>; })) {
      return type;
    }
  }
}

// Bytes per element; for strings, those of an empty one.
constexpr int SizeOf(DataType type) {
  if (type == DataType::kString) return sizeof(uint32_t);
  return internal::VisitType(type,
                             [](auto value) -> int { return sizeof(value); });
}

// NumPy's spelling: "float32", "int64", "bool"; and "string".
const char* TypeName(DataType type);

}  // namespace inlay

#endif  // INLAY_DATA_TYPE_H_
