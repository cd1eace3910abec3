// The input is a .npy file. What can be read must be the same when it is
// written and read again.
#include <algorithm>

#include "cli/npy.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {

void Fuzz(absl::string_view input) {
  constexpr char kFile[] = "array.npy";
  Replace(kFile, input);
  const absl::StatusOr<Tensor> first = cli::ReadNpy(kFile);
  if (!first.ok()) return RequireClear(first.status());
  std::remove(kFile);
  Require(cli::WriteNpy(kFile, *first));
  const absl::StatusOr<Tensor> second = cli::ReadNpy(kFile);
  Require(second.status());
  Require(first->type() == second->type() &&
              first->shape() == second->shape() &&
              std::ranges::equal(first->values<char>(), second->values<char>()),
          "the array has changed");
}

}  // namespace inlay
