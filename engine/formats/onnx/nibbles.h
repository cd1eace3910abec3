// ONNX's 4-bit integers. No element type is so small, so they are read as int8,
// and only as weights that are dequantised.
#ifndef ENGINE_FORMATS_ONNX_NIBBLES_H_
#define ENGINE_FORMATS_ONNX_NIBBLES_H_

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace inlay {

inline constexpr int64_t kUint4Code = 21;
inline constexpr int64_t kInt4Code = 22;

// `bytes` has two of them in each, the low one first.
absl::StatusOr<Tensor> WidenNibbles(const Tensor& bytes, bool is_signed,
                                    const Shape& shape);

// Refuses any use of those that their width would show in. `widened` has the
// addresses of their elements.
absl::Status CheckNibbleUses(const Graph& graph,
                             const absl::flat_hash_set<const void*>& widened);

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_NIBBLES_H_
