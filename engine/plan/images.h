// Finding images in steps, for the commands that have a quicker way with them.
// Like fusion, it goes by views alone.
#ifndef ENGINE_PLAN_IMAGES_H_
#define ENGINE_PLAN_IMAGES_H_

#include <optional>

#include "engine/exec/strips.h"
#include "engine/lower/program.h"

namespace inlay {

// A product whose rows are the 3 x 3 windows, one pixel apart, of some images.
struct SmallWindows {
  int64_t height;  // In windows.
  int64_t width;
  int64_t channels;
};

// None unless Winograd's method pays for them.
std::optional<SmallWindows> AsSmallWindows(const Program& program,
                                           const Step& product);

// Steps that a StripsCommand can stand for. The one that fills the padding
// comes between the first two.
struct StripSteps {
  const Step* expand;
  const Step* window;
  const Step* project;  // Or null.
  size_t count;
  StripsCommand::Geometry geometry;
  float fill = 0;
};

// If `steps` starts with such steps. `uses` counts the steps that touch each
// tensor.
std::optional<StripSteps> AsStripSteps(const Program& program,
                                       absl::Span<const Step* const> steps,
                                       absl::Span<const int> uses);

}  // namespace inlay

#endif  // ENGINE_PLAN_IMAGES_H_
