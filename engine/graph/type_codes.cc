#include "engine/graph/type_codes.h"

#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<DataType> TypeFromCode(int64_t code) {
  // clang-format off
  switch (code) {
    case 1: return DataType::kFloat32;
    case 2: return DataType::kUint8;
    case 3: return DataType::kInt8;
    case 4: return DataType::kUint16;
    case 5: return DataType::kInt16;
    case 6: return DataType::kInt32;
    case 7: return DataType::kInt64;
    case 8: return Unsupported("string tensors are not supported");
    case 9: return DataType::kBool;
    case 10: return DataType::kFloat16;
    case 11: return DataType::kFloat64;
    case 12: return DataType::kUint32;
    case 13: return DataType::kUint64;
    case 14: case 15: return Unsupported("complex tensors are not supported");
    case 16: return DataType::kBFloat16;
    default: break;
  }
  // clang-format on
  if (code <= 0) return Invalid("element type ", code, " is undefined");
  return Unsupported("element type ", code, " is not supported");
}

}  // namespace inlay
