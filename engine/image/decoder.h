// Decodes a JPEG, PNG or WebP file to 8-bit RGB, as Pillow's convert("RGB")
// does: alpha is dropped, and no colour profile is applied.
#ifndef ENGINE_IMAGE_DECODER_H_
#define ENGINE_IMAGE_DECODER_H_
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/image/orientation.h"
#include "engine/image/rows.h"

namespace inlay::image {

// These bound one file's time and memory. Phones take 108 megapixels, and the
// longest side is the longest that a JPEG can have.
inline constexpr int64_t kMaxFileBytes = 128 << 20;
inline constexpr int64_t kMaxPixels = 1 << 27;
inline constexpr int64_t kMaxSide = 65535;

struct Header {
  Size upright_size() const {
    return orientation.transposes ? Size{size.width, size.height} : size;
  }

  Size size;  // As it is stored, and decoded.
  Orientation orientation;
  int64_t working_bytes = 0;  // That decoding it takes, roughly.
};

// Judges by its first bytes.
bool IsImageFile(absl::string_view file);

// One thread uses it at a time.
class Decoder {
 public:
  // Reads the header and checks the limits, which takes little memory. `file`
  // must outlive the result.
  static absl::StatusOr<std::unique_ptr<Decoder>> Open(absl::string_view file);

  virtual ~Decoder() = default;

  const Header& header() const { return parsed_header; }

  // Works for about a millisecond. Returns whether `rows` has had them all.
  // Call it no more after that, or after an error.
  absl::StatusOr<bool> Advance(RowSink& rows);

 protected:
  Header parsed_header;

 private:
  virtual absl::Status ReadHeader() = 0;
  // Like Advance, but does as little as it can.
  virtual absl::StatusOr<bool> Step(RowSink& rows) = 0;

  const char* format_ = nullptr;
};

// One to a file.
std::unique_ptr<Decoder> NewJpegDecoder(absl::string_view file);
std::unique_ptr<Decoder> NewPngDecoder(absl::string_view file);
std::unique_ptr<Decoder> NewWebpDecoder(absl::string_view file);

// What a decoder returns for a file that ends too soon.
absl::Status CutShort();

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_DECODER_H_
