#include "cli/commands.h"
#include "cli/text.h"

namespace inlay::cli {

absl::StatusOr<std::unique_ptr<Session>> LoadLocal(const LocalFlags& flags,
                                                   Runtime& runtime) {
  if (Runtime::PrecisionFor(flags.precision) != flags.precision)
    PrintNote("bf16 needs AVX512-BF16, so this runs in f32");
  return Session::Load(flags.file, runtime, flags.precision);
}

}  // namespace inlay::cli
