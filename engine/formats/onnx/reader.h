// Reads ONNX files.
#ifndef ENGINE_FORMATS_ONNX_READER_H_
#define ENGINE_FORMATS_ONNX_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace inlay {

// The graph owns all its data. Its structure is checked, but not its operators.
// Messages do not name the file.
absl::StatusOr<Graph> ReadOnnx(const std::string& path);

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_READER_H_
