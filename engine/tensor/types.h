// Kinds of element types.
#ifndef ENGINE_TENSOR_TYPES_H_
#define ENGINE_TENSOR_TYPES_H_

#include <cstdint>

#include "inlay/data_type.h"

namespace inlay {

using internal::VisitType;

inline constexpr int kDataTypeCount = static_cast<int>(DataType::kString) + 1;

constexpr bool IsHalf(DataType type) {
  return type == DataType::kFloat16 || type == DataType::kBFloat16;
}

constexpr bool IsFloat(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat64 ||
         IsHalf(type);
}

constexpr bool IsInteger(DataType type) {
  return !IsFloat(type) && type != DataType::kBool && type != DataType::kString;
}

constexpr bool Is8Bit(DataType type) {
  return type == DataType::kInt8 || type == DataType::kUint8;
}

// For a type that Is8Bit.
constexpr int32_t Int8Value(DataType type, uint8_t bits) {
  return type == DataType::kInt8 ? static_cast<int8_t>(bits) : bits;
}

}  // namespace inlay

#endif  // ENGINE_TENSOR_TYPES_H_
