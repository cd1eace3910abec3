// PNG, by libpng.
#include <png.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "engine/image/decoder.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"

namespace inlay::image {
namespace {

// These chunks may follow the pixels, where libpng would meet them too late.
// A chunk is a length, a type, its content and a checksum.
Orientation OrientationOfPng(absl::string_view file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;
  absl::string_view exif;
  absl::string_view xmp;
  for (size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    const size_t length =
        png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    const absl::string_view type = file.substr(at + 4, 4);
    const absl::string_view content = file.substr(at + 8, length);
    if (type == "eXIf") exif = content;
    if (type == "iTXt" && absl::StartsWith(content, "XML:com.adobe.xmp"))
      xmp = content;
    at += length + kFrameBytes;
  }
  return ReadOrientation(exif, xmp);
}

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(absl::string_view file) : file_(file) {}
  PngDecoder(const PngDecoder&) = delete;
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

 private:
  static void OnError(png_structp png, const char* message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  static void OnRead(png_structp png, png_bytep to, size_t bytes) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (bytes > self.file_.size() - self.read_) png_longjmp(png, 1);
    if (self.read_ + bytes > self.read_limit_)
      png_error(png, "it has far more data than its pixels need");
    std::memcpy(to, self.file_.data() + self.read_, bytes);
    self.read_ += bytes;
  }

  // An error leaves `work` by longjmp, so it must own nothing.
  absl::Status Try(absl::FunctionRef<void()> work) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      return error_.empty() ? CutShort() : Invalid(error_);
    work();
    return absl::OkStatus();
  }

  int64_t row_bytes() const { return parsed_header.size.width * kPixelBytes; }

  absl::Status ReadHeader() override {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError,
                                  [](png_structp, const char*) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    INLAY_RETURN_IF_ERROR(Try([&] {
      png_set_read_fn(png_, this, OnRead);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Text and profiles are compressed, and nothing here reads them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_filler(png_, 0, PNG_FILLER_AFTER);
      passes_ = png_set_interlace_handling(png_);
    }));
    parsed_header = {.size = {png_get_image_height(png_, info_),
                              png_get_image_width(png_, info_)},
                     .orientation = OrientationOfPng(file_)};
    constexpr int64_t kRowsHeld = 8;
    parsed_header.working_bytes =
        row_bytes() *
        (kRowsHeld +
         (passes_ > 1 ? std::min(parsed_header.size.height, kMaxSide) : 0));
    return absl::OkStatus();
  }

  // An interlaced file passes over all its rows seven times.
  absl::StatusOr<bool> Step(RowSink& rows) override {
    const int64_t height = parsed_header.size.height;
    if (steps_ == 0) {
      INLAY_RETURN_IF_ERROR(Try([&] { png_read_update_info(png_, info_); }));
      if (passes_ > 1)
        INLAY_RETURN_IF_ERROR(whole_.Reserve(height * row_bytes()));
    }
    // After the last row, libpng would inflate any amount of excess. A row of
    // 16-bit samples takes half of this, and a block's tables far less.
    constexpr size_t kSlackBytes = 128 << 10;
    read_limit_ = read_ + 4 * row_bytes() + kSlackBytes;
    uint8_t* row = passes_ == 1 ? rows.Next()
                                : reinterpret_cast<uint8_t*>(whole_.data()) +
                                      steps_ % height * row_bytes();
    INLAY_RETURN_IF_ERROR(Try([&] { png_read_row(png_, row, nullptr); }));
    if (steps_++ < (passes_ - 1) * height) return false;
    if (passes_ > 1) std::memcpy(rows.Next(), row, row_bytes());
    rows.Push();
    return steps_ == passes_ * height;
  }

  const absl::string_view file_;
  size_t read_ = 0;
  size_t read_limit_ = SIZE_MAX;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string error_;  // Empty if the file has only ended.
  int passes_ = 1;
  int64_t steps_ = 0;
  Buffer whole_;
};

}  // namespace

std::unique_ptr<Decoder> NewPngDecoder(absl::string_view file) {
  return std::make_unique<PngDecoder>(file);
}

}  // namespace inlay::image
