// Reads ONNX files.
#ifndef ENGINE_FORMATS_ONNX_READER_H_
#define ENGINE_FORMATS_ONNX_READER_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/exec/memory_budget.h"
#include "engine/graph/graph.h"

namespace inlay {

// The graph owns all its data. Its structure is checked, but not its operators.
// Messages do not name the file. Weights that do not fit in `memory` are
// refused before they are read, but nothing stays charged.
absl::StatusOr<Graph> ReadOnnx(const std::string& path, MemoryBudget& memory);

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_READER_H_
