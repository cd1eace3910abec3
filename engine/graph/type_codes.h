// The numbers by which attributes, such as Cast's "to", name element types.
#ifndef ENGINE_GRAPH_TYPE_CODES_H_
#define ENGINE_GRAPH_TYPE_CODES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "inlay/data_type.h"

namespace inlay {

// The codes are those of ONNX's TensorProto.DataType.
absl::StatusOr<DataType> TypeFromCode(int64_t code);
inline constexpr int64_t kFloat32Code = 1;
inline constexpr int64_t kInt64Code = 7;
// TypeFromCode refuses it, since no plan has strings.
inline constexpr int64_t kStringCode = 8;
inline constexpr int64_t kFloat16Code = 10;
inline constexpr int64_t kFloat64Code = 11;
inline constexpr int64_t kBFloat16Code = 16;

}  // namespace inlay

#endif  // ENGINE_GRAPH_TYPE_CODES_H_
