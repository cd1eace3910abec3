// Which way up an image is to be shown. Cameras store what their sensor saw,
// and note how they were held.
#ifndef ENGINE_IMAGE_ORIENTATION_H_
#define ENGINE_IMAGE_ORIENTATION_H_
#include "absl/strings/string_view.h"

namespace inlay::image {

// What makes the stored image upright: its flips, and then its transposition.
struct Orientation {
  bool flips_rows = false;     // The last row comes first.
  bool flips_columns = false;  // The last column does.
  bool transposes = false;
};

// From a file's EXIF block, or else its XMP packet. Either may be empty. One
// that is damaged says nothing.
Orientation ReadOrientation(absl::string_view exif, absl::string_view xmp);

inline constexpr absl::string_view kExifPrefix("Exif\0\0", 6);

}  // namespace inlay::image

#endif  // ENGINE_IMAGE_ORIENTATION_H_
