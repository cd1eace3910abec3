// A repository that is cloned without Git LFS has a short text in the place of
// each large file.
#ifndef ENGINE_FORMATS_GIT_LFS_H_
#define ENGINE_FORMATS_GIT_LFS_H_

#include "absl/strings/match.h"
#include "engine/tensor/status.h"

namespace inlay {

// `start` is a file's first 32 bytes or more.
inline absl::Status RefuseLfsPointer(absl::string_view start) {
  if (!absl::StartsWith(start, "version https://git-lfs"))
    return absl::OkStatus();
  return Invalid(
      "this is a Git LFS pointer, not the model; run `git lfs pull`");
}

}  // namespace inlay

#endif  // ENGINE_FORMATS_GIT_LFS_H_
