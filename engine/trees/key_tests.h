// Turns a forest's tests of values into tests of keys, which give the same
// answer for every float and every double.
#ifndef ENGINE_TREES_KEY_TESTS_H_
#define ENGINE_TREES_KEY_TESTS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/forest.h"
#include "engine/trees/forest.h"
#include "engine/trees/keys.h"

namespace inlay {

struct KeyTests {
  std::vector<KeyTest> tests;  // By split. A row that passes goes to `no`.
  std::vector<int32_t> set_words;
  std::vector<Scale> scales;
  std::vector<double> marks;
  int32_t columns = 0;
};

// The splits' features have been checked.
absl::StatusOr<KeyTests> MakeKeyTests(const Forest& forest);

// The most entries that a dense table may have, if it is made from so many
// sparse ones. It keeps a small file from taking much memory.
inline int64_t MostEntries(size_t sparse) {
  return std::min<int64_t>((16 << 20) + 16 * sparse, 1 << 30);
}

}  // namespace inlay

#endif  // ENGINE_TREES_KEY_TESTS_H_
