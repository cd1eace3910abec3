// The file formats, which are known by their extensions; or for trees, whose
// extensions say little, by their first bytes. A folder is a Hugging
// Face model.
#ifndef ENGINE_FORMATS_FORMATS_H_
#define ENGINE_FORMATS_FORMATS_H_

#include <string>

#include "engine/formats/model_source.h"
#include "engine/graph/graph.h"

namespace inlay {

struct Format {
  const char* extension;
  const char* platform;  // As the Open Inference Protocol reports it.
  absl::StatusOr<Graph> (*read)(ModelSource& source);
};

// An extension may be in any letter case. Null if the file is of no format.
const Format* FormatOf(const std::string& path);

// The graph owns all its data. Its structure is checked, but not its operators.
// Messages do not name the file. Weights that do not fit in `memory` are
// refused before they are read, but nothing stays charged. `files` gets each
// file that was read or missed, as it was just before, even on failure.
absl::StatusOr<Graph> ReadModel(const std::string& path, MemoryBudget& memory,
                                FileStamps& files,
                                const ReadOptions& options = {});

}  // namespace inlay

#endif  // ENGINE_FORMATS_FORMATS_H_
