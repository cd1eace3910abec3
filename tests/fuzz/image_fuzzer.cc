// The input is an image's file. What opens is resized and cropped by settings
// that its length chooses.
#include <algorithm>
#include <vector>

#include "engine/image/preprocessing.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {

void Fuzz(absl::string_view input) {
  constexpr int64_t kMostPixels = 1 << 20;  // More would only take longer.
  const int64_t seed = std::ssize(input);
  const image::Preprocessing steps = {
      .shortest_edge = 1 + seed % 23,
      .filter = static_cast<image::Filter>(seed % 6),
      .crop = image::Size{1 + seed % 19, 1 + seed % 29}};
  const auto opened = image::Preprocessor::Open(steps, input);
  if (!opened.ok()) return RequireClear(opened.status());
  image::Preprocessor& work = **opened;
  if (work.source_pixels() > kMostPixels) return;
  std::vector<float> result(image::kChannels * work.size().pixels(), 1);
  absl::StatusOr<bool> is_done = false;
  while (is_done.ok() && !*is_done) is_done = work.Advance(result.data());
  if (!is_done.ok()) return RequireClear(is_done.status());
  Require(std::ranges::count(result, 1) == 0, "a value was not written");
}

}  // namespace inlay
