// Shapes as the command line spells them.
#ifndef CLI_SHAPE_PATTERN_H_
#define CLI_SHAPE_PATTERN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inlay/shape.h"

namespace inlay::cli {

// "1x16", or nothing for a scalar. An axis may also be a range to draw from,
// "4..65", or a list to go through, "21,18,29".
class ShapePattern {
 public:
  static absl::StatusOr<ShapePattern> Parse(const std::string& text);

  // How many draws represent it. That is 1 if it is a plain shape.
  int64_t draws() const;

  // The same for the same `draw`. Axes that are spelled alike agree, in one
  // pattern or several.
  Shape Draw(int64_t draw) const;

 private:
  struct Axis {
    std::vector<int64_t> sizes;  // For a range, its two ends.
    bool is_range = false;
  };

  std::vector<Axis> axes_;
};

}  // namespace inlay::cli

#endif  // CLI_SHAPE_PATTERN_H_
