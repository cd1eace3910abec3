// Strips: a product, a window over its result, and perhaps another product, all
// for a few rows of an image at a time. What passes between them never leaves
// the cache.
#ifndef ENGINE_EXEC_STRIPS_H_
#define ENGINE_EXEC_STRIPS_H_

#include <memory>
#include <optional>

#include "engine/exec/matmul.h"
#include "engine/exec/rowwise.h"

namespace inlay {

struct StripsCommand {
  // Of the padded image between `expand` and `window`, in pixels.
  struct Geometry {
    int64_t images;
    int64_t height;  // Without the padding.
    int64_t width;
    int64_t top;
    int64_t left;
    int64_t padded_width;
    int64_t span;    // The rows that a window covers.
    int64_t stride;  // From one row of windows to the next.
    int64_t out_height;
    int64_t out_width;
  };

  // How many rows of output a strip has, or 0 if strips would not help.
  static int64_t RowsFor(const Geometry& geometry, int64_t channels);

  Geometry geometry;
  float fill;  // Of the padding.
  // The buffers that they share are not used.
  MatMulCommand expand;
  WindowCommand window;
  std::optional<MatMulCommand> project;
};

// It is kept apart, so as not to enlarge every command.
using StripsHandle = std::shared_ptr<const StripsCommand>;

void Execute(const StripsHandle& command, const Frame& frame);

}  // namespace inlay

#endif  // ENGINE_EXEC_STRIPS_H_
