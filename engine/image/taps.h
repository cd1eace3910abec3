// The weights with which Pillow resizes an image along one axis. A *tap* is one
// source pixel's weight in one result.
#ifndef ENGINE_IMAGE_TAPS_H_
#define ENGINE_IMAGE_TAPS_H_
#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace inlay::image {

// With Pillow's numbers.
enum class Filter : uint8_t {
  kNearest,
  kLanczos,
  kBilinear,
  kBicubic,
  kBox,
  kHamming
};

// An axis of `source` pixels is resized to `resized`, and the middle `kept` of
// those are wanted. If that is more, the rest are black.
struct Axis {
  int64_t source;
  int64_t resized;
  int64_t kept;
  bool is_flipped;  // Whether the source is stored, and the result is wanted,
                    // last pixel first.
};

class Taps {
 public:
  // Those of one result. They begin and end no sooner than the last one's.
  struct Run {
    int64_t first;  // Counted from begin().
    absl::Span<const int32_t> weights;
  };

  // No less than the memory that they take.
  static int64_t BytesFor(const Axis& axis, Filter filter);
  // No less than the length of any run.
  static int64_t MostInRun(const Axis& axis, Filter filter);

  Taps(const Axis& axis, Filter filter);
  Taps(const Taps&) = delete;

  // The source pixels that any result needs.
  int64_t begin() const { return begin_; }
  int64_t length() const { return length_; }

  absl::Span<const Run> runs() const { return runs_; }

 private:
  std::vector<int32_t> weights_;  // In the fixed point of BlendBytes.
  std::vector<Run> runs_;
  int64_t begin_ = 0;
  int64_t length_ = 0;
};

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_TAPS_H_
