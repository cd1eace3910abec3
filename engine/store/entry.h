// A compiled model as a file: its tables, then its tensors ready to be mapped.
#ifndef ENGINE_STORE_ENTRY_H_
#define ENGINE_STORE_ENTRY_H_

#include <string>

#include "engine/plan/compiled.h"
#include "engine/store/folder.h"

namespace inlay {

absl::Status WriteEntry(const Folder& folder, const std::string& name,
                        const Compiled& compiled);

// The tensors refer to the file's own pages.
absl::StatusOr<Compiled> ReadEntry(const Folder& folder,
                                   const std::string& name);

}  // namespace inlay

#endif  // ENGINE_STORE_ENTRY_H_
