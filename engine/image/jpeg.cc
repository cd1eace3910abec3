// JPEG, by libjpeg-turbo.
#include <csetjmp>
#include <cstdio>

// It needs FILE,
#include <jpeglib.h>
// and this needs it.
#include <jerror.h>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "engine/image/decoder.h"
#include "engine/tensor/status.h"

namespace inlay::image {
namespace {

// Each scan of a progressive file passes over the whole image. Encoders write
// about ten.
constexpr int kMaxScans = 100;

struct JpegSegments {
  absl::string_view exif;
  absl::string_view xmp;
  int scans = 0;
};

// A marker is 0xFF and a code. Most begin a segment, whose length follows. In a
// scan's data, 0xFF is followed by zero: see ITU-T T.81, B.1.1.
JpegSegments FindSegments(absl::string_view file) {
  constexpr uint8_t kStartOfImage = 0xD8;
  constexpr uint8_t kStartOfScan = 0xDA;
  JpegSegments found;
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(file[at]); };
  for (size_t at = 0; (at = file.find('\xFF', at)) < file.size() - 3;) {
    const uint8_t code = byte(++at);
    if (code == JPEG_EOI) break;
    if (code <= 1 || code == 0xFF ||
        (code >= JPEG_RST0 && code <= kStartOfImage))
      continue;
    const size_t length = std::max(byte(at + 1) << 8 | byte(at + 2), 2);
    const absl::string_view content = file.substr(at + 3, length - 2);
    at += 1 + length;
    found.scans += code == kStartOfScan ? 1 : 0;
    if (code != JPEG_APP0 + 1) continue;
    if (found.exif.empty() && absl::StartsWith(content, kExifPrefix))
      found.exif = content;
    if (absl::StartsWith(content, "http://ns.adobe.com/xap/1.0/"))
      found.xmp = content;
  }
  return found;
}

// Files hold each ink inverted, as Photoshop writes it.
void CmykToRgb(uint8_t* row, int64_t width) {
  for (uint8_t* pixel = row; pixel < row + width * kPixelBytes;
       pixel += kPixelBytes) {
    for (int c = 0; c < kChannels; ++c)
      pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(absl::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

 private:
  enum class Phase : uint8_t { kStart, kScans, kRows };

  static void OnError(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->on_error_, 1);
  }

  // The library only warns of damage, and fills what it loses with grey. These
  // few warnings lose nothing, and cameras' files cause them.
  static void OnMessage(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_ADOBE_XFORM)
      OnError(jpeg);
  }

  // An error leaves `work` by longjmp, so it must own nothing.
  absl::Status Try(absl::FunctionRef<void()> work) {
    if (setjmp(on_error_) == 0) {
      work();
      return absl::OkStatus();
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) return CutShort();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message);
    return Invalid(message);
  }

  absl::Status ReadHeader() override {
    const JpegSegments segments = FindSegments(file_);
    if (segments.scans > kMaxScans)
      return Invalid("it has ", segments.scans, " scans, but the limit is ",
                     kMaxScans);
    INLAY_RETURN_IF_ERROR(Try([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file_.data()),
                   file_.size());
      jpeg_read_header(&jpeg_, /*require_image=*/TRUE);
      jpeg_.buffered_image = jpeg_has_multiple_scans(&jpeg_);
    }));
    jpeg_.out_color_space = jpeg_.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
    // One of several scans needs all the coefficients, and a lone scan a few
    // rows of blocks.
    constexpr int64_t kRowsHeld = 64;
    const int64_t rows = jpeg_.buffered_image ? jpeg_.image_height : 0;
    parsed_header = {
        .size = {jpeg_.image_height, jpeg_.image_width},
        .orientation = ReadOrientation(segments.exif, segments.xmp),
        .working_bytes = (rows + kRowsHeld) * jpeg_.image_width *
                         jpeg_.num_components * int64_t{sizeof(JCOEF)}};
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Step(RowSink& rows) override {
    INLAY_RETURN_IF_ERROR(Try([&] {
      if (phase_ == Phase::kStart) {
        jpeg_start_decompress(&jpeg_);
        phase_ = jpeg_.buffered_image ? Phase::kScans : Phase::kRows;
      } else if (phase_ == Phase::kRows) {
        ReadRow(rows);
      } else if (jpeg_consume_input(&jpeg_) == JPEG_REACHED_EOI) {
        jpeg_start_output(&jpeg_, jpeg_.input_scan_number);
        phase_ = Phase::kRows;
      }
    }));
    return jpeg_.output_scanline == jpeg_.output_height;
  }

  void ReadRow(RowSink& rows) {
    uint8_t* row = rows.Next();
    jpeg_read_scanlines(&jpeg_, &row, 1);
    if (jpeg_.out_color_space == JCS_CMYK) CmykToRgb(row, jpeg_.output_width);
    rows.Push();
  }

  const absl::string_view file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
  Phase phase_ = Phase::kStart;
};

}  // namespace

std::unique_ptr<Decoder> NewJpegDecoder(absl::string_view file) {
  return std::make_unique<JpegDecoder>(file);
}

}  // namespace inlay::image
