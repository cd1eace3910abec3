// From an image's file to a model's input: it is decoded, turned upright,
// resized, cropped about its centre, and scaled to floats.
#ifndef ENGINE_IMAGE_PREPROCESSING_H_
#define ENGINE_IMAGE_PREPROCESSING_H_
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/image/decoder.h"
#include "engine/image/resizer.h"

namespace inlay::image {

struct Preprocessing {
  // That of every result, unless it depends on the image.
  std::optional<Size> fixed_size() const { return crop ? crop : size; }

  // With neither, it is not resized. The second keeps its proportions.
  std::optional<Size> size;
  std::optional<int64_t> shortest_edge;
  Filter filter = Filter::kBilinear;
  std::optional<Size> crop;
  // What each byte of red, green and blue becomes.
  std::array<std::array<float, 256>, kChannels> values = {};
  bool puts_blue_first = false;
};

// For one image. One thread uses it at a time.
class Preprocessor final : private RowSink {
 public:
  // It reads only the header. Both arguments must outlive the result.
  static absl::StatusOr<std::unique_ptr<Preprocessor>> Open(
      const Preprocessing& steps, absl::string_view file);

  Preprocessor(const Preprocessing& steps, std::unique_ptr<Decoder> decoder);

  int64_t source_pixels() const { return decoder_->header().size.pixels(); }
  Size size() const { return size_; }  // Of the result.
  // That Advance takes, besides the result.
  int64_t working_bytes() const;

  // Works for about a millisecond, and returns whether it has finished.
  // `result` is [3, height, width], and the same in each call.
  absl::StatusOr<bool> Advance(float* result);

 private:
  uint8_t* Next() override { return row_.data(); }
  void Push() override;

  const Preprocessing& steps_;
  const std::unique_ptr<Decoder> decoder_;
  Size size_;
  Resizing resizing_;
  std::optional<Resizer> resizer_;
  std::vector<uint8_t> row_;
  int64_t rows_ = 0;
  float* result_ = nullptr;
};

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_PREPROCESSING_H_
