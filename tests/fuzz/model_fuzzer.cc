// The input is a model's file. It is read, and then planned and run for two
// sets of shapes.
#include "tests/fuzz/running.h"

namespace inlay {

void Fuzz(absl::string_view input) {
  Replace(INLAY_MODEL_FILE, input);
  const auto session =
      Session::Load(INLAY_MODEL_FILE, SmallRuntime(), PrecisionFor(input));
  if (!session.ok()) return RequireClear(session.status());
  RunWithTwoShapes(**session);
}

}  // namespace inlay
