#include "cli/commands.h"
#include "cli/text.h"
#include "engine/tensor/status.h"
#include "server/hub/hub.h"
#include "server/repository/model_files.h"

namespace inlay::cli {

absl::StatusOr<std::unique_ptr<Session>> LoadLocal(const LocalFlags& flags,
                                                   Runtime& runtime) {
  if (Runtime::PrecisionFor(flags.precision) != flags.precision)
    PrintNote("bf16 needs AVX512-BF16, so this runs in f32");
  INLAY_ASSIGN_OR_RETURN(std::string path,
                         hub::LocalPath(flags.file, flags.folder));
  if (path == flags.file) {
    INLAY_ASSIGN_OR_RETURN(path, NewestVersionIn(flags.file, flags.folder));
  }
  return Session::Load(path, runtime, flags.precision, nullptr,
                       {.folder = flags.folder});
}

}  // namespace inlay::cli
