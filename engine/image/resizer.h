// Resizes and crops an image as its rows arrive, to the same bytes as Pillow.
//
// That takes one pass along each axis, with rounding between them, so their
// order matters.
#ifndef ENGINE_IMAGE_RESIZER_H_
#define ENGINE_IMAGE_RESIZER_H_
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/image/rows.h"
#include "engine/image/taps.h"

namespace inlay::image {

// Of the image as it is stored.
struct Resizing {
  Axis down;
  Axis across;
  Filter filter;
  bool goes_down_first;
};

class Resizer final : public RowSink {
 public:
  // No less than the memory that one takes.
  static int64_t BytesFor(const Resizing& resizing);

  // `result` must outlive this.
  Resizer(const Resizing& resizing, RowSink& result);

  uint8_t* Next() override { return row_.data(); }
  void Push() override;

 private:
  const Taps down_;
  const Taps across_;
  std::vector<uint8_t> row_;
  int64_t rows_ = 0;  // That have been pushed.
  std::unique_ptr<RowSink> second_pass_;
  std::unique_ptr<RowSink> first_pass_;
};

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_RESIZER_H_
