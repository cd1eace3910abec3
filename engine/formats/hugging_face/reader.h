// Reads a Hugging Face folder's graph.
#ifndef ENGINE_FORMATS_HUGGING_FACE_READER_H_
#define ENGINE_FORMATS_HUGGING_FACE_READER_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "engine/formats/file_stamp.h"
#include "engine/formats/hugging_face/folder_options.h"
#include "engine/graph/graph.h"
#include "engine/system/memory_budget.h"

namespace inlay {

// As ReadModel. `read_file` is for an export.
absl::StatusOr<Graph> ReadFolder(
    const std::string& path, const FolderOptions& options, MemoryBudget& memory,
    FileStamps& stamps,
    absl::FunctionRef<absl::StatusOr<Graph>(const std::string& path)>
        read_file);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_READER_H_
