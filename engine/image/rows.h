// How pixels pass from a decoder to whatever uses them: a row at a time, so
// that a large image is never whole in memory.
#ifndef ENGINE_IMAGE_ROWS_H_
#define ENGINE_IMAGE_ROWS_H_
#include <cstdint>

namespace inlay::image {

// A pixel is red, green, blue, and a byte that means nothing.
inline constexpr int kPixelBytes = 4;
inline constexpr int kChannels = 3;

struct Size {
  bool operator==(const Size&) const = default;

  int64_t pixels() const { return height * width; }

  int64_t height = 0;
  int64_t width = 0;
};

// Takes an image's rows, from the top.
class RowSink {
 public:
  virtual ~RowSink() = default;

  // Where to write the next row.
  virtual uint8_t* Next() = 0;
  // Says that it is written.
  virtual void Push() = 0;
};

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_ROWS_H_
