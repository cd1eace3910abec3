#include "inlay/data_type.h"

#include <array>

#include "engine/tensor/types.h"

namespace inlay {

const char* TypeName(DataType type) {
  static constexpr std::array<const char*, kDataTypeCount> kNames = {
      "float32", "float64", "float16", "bfloat16", "int8",   "int16", "int32",
      "int64",   "uint8",   "uint16",  "uint32",   "uint64", "bool",  "string"};
  return kNames[static_cast<int>(type)];
}

}  // namespace inlay
