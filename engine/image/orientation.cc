#include "engine/image/orientation.h"

#include <cstdint>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace inlay::image {
namespace {

// EXIF is a TIFF file: a byte order, 42, and the offset of a directory. That
// has a count, and then entries of a tag, a type, a count and a value.
std::optional<uint32_t> CodeInExif(absl::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  const bool is_big_endian = absl::StartsWith(tiff, "MM");
  if (!is_big_endian && !absl::StartsWith(tiff, "II")) return std::nullopt;
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(
                               tiff[at + (is_big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0, count = number(directory, 2); i < count; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag)
      return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return std::nullopt;
}

// As an attribute, or as an element.
uint32_t CodeInXmp(absl::string_view xmp) {
  for (const absl::string_view key :
       {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(key);
    if (at != absl::string_view::npos && at + key.size() < xmp.size())
      return xmp[at + key.size()] - '0';
  }
  return 0;
}

}  // namespace

Orientation ReadOrientation(absl::string_view exif, absl::string_view xmp) {
  const uint32_t code =
      CodeInExif(absl::StripPrefix(exif, kExifPrefix)).value_or(CodeInXmp(xmp));
  return {.flips_rows = code == 3 || code == 4 || code == 6 || code == 7,
          .flips_columns = code == 2 || code == 3 || code == 7 || code == 8,
          .transposes = code >= 5 && code <= 8};
}

}  // namespace inlay::image
