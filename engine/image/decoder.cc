#include "engine/image/decoder.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "engine/tensor/status.h"

namespace inlay::image {
namespace {

struct FileFormat {
  const char* name;
  size_t offset;  // Of its signature.
  absl::string_view signature;
  std::unique_ptr<Decoder> (*new_decoder)(absl::string_view file) = nullptr;
};

constexpr FileFormat kFileFormats[] = {
    {"JPEG", 0, "\xFF\xD8\xFF", NewJpegDecoder},
    {"PNG", 0, "\x89PNG\r\n\x1A\n", NewPngDecoder},
    {"WebP", 8, "WEBPVP8", NewWebpDecoder},
    // What else users send, so that the error can name it.
    {"AVIF", 4, "ftypavi"},
    {"BMP", 0, "BM"},
    {"GIF", 0, "GIF8"},
    {"HEIC", 4, "ftyphei"},
    {"JPEG 2000", 4, "jP  "},
    {"TIFF", 0, "II*"},
    {"TIFF", 0, {"MM\0*", 4}},
    {"a URL, which is never fetched; send the file", 0, "http://"},
    {"a URL, which is never fetched; send the file", 0, "https://"},
    {"a data: URL; send the file's own bytes", 0, "data:"},
    {"base64; send the file's own bytes", 0, "/9j/"},
    {"base64; send the file's own bytes", 0, "iVBORw0K"},
    {"a form; send the file alone, as curl --data-binary does", 0, "--"}};

const FileFormat* FormatOf(absl::string_view file) {
  for (const FileFormat& format : kFileFormats) {
    if (format.offset < file.size() &&
        absl::StartsWith(file.substr(format.offset), format.signature))
      return &format;
  }
  return nullptr;
}

absl::Status InFormat(const absl::Status& error, const char* format) {
  return Annotate(error, absl::StrCat("cannot decode the ", format));
}

}  // namespace

bool IsImageFile(absl::string_view file) {
  const FileFormat* format = FormatOf(file);
  return format != nullptr && format->new_decoder != nullptr;
}

absl::StatusOr<std::unique_ptr<Decoder>> Decoder::Open(absl::string_view file) {
  const FileFormat* format = FormatOf(file);
  if (!IsImageFile(file)) {
    return Invalid("expected a JPEG, PNG or WebP file, got ",
                   format != nullptr
                       ? format->name
                       : absl::StrCat(file.size(), " bytes of something else"));
  }
  if (std::ssize(file) > kMaxFileBytes)
    return Invalid("the file has ", file.size(), " bytes, but the limit is ",
                   kMaxFileBytes);
  std::unique_ptr<Decoder> decoder = format->new_decoder(file);
  decoder->format_ = format->name;
  if (const absl::Status read = decoder->ReadHeader(); !read.ok())
    return InFormat(read, format->name);
  const Size size = decoder->parsed_header.size;
  if (std::max(size.height, size.width) > kMaxSide ||
      size.pixels() > kMaxPixels) {
    return Invalid("it has ", size.width, " x ", size.height,
                   " pixels, but the limit is ", kMaxPixels, ", and ", kMaxSide,
                   " on a side");
  }
  return decoder;
}

absl::StatusOr<bool> Decoder::Advance(RowSink& rows) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(1);
  while (true) {
    const absl::StatusOr<bool> is_done = Step(rows);
    if (!is_done.ok()) return InFormat(is_done.status(), format_);
    if (*is_done || Clock::now() >= end) return is_done;
  }
}

absl::Status CutShort() { return Invalid("the file is cut short"); }

}  // namespace inlay::image
