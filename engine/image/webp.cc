// WebP, by libwebp. An animation gives its first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "engine/image/decoder.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay::image {
namespace {

absl::Status DamagedWebp() { return Invalid("the file is damaged"); }

absl::string_view ChunkOf(const WebPDemuxer& parts, const char* type) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(&parts, type, 1, &found) == 0) return "";
  return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
}

class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(absl::string_view file)
      : data_{reinterpret_cast<const uint8_t*>(file.data()), file.size()} {}

 private:
  absl::Status ReadHeader() override {
    // The library keeps a record of each chunk and frame, so a file of tiny
    // ones would take several times its size.
    if (CountChunks() > kMaxChunks)
      return Invalid("it has over ", kMaxChunks, " frames or chunks");
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(
        WebPDemuxPartial(&data_, &state), WebPDemuxDelete);
    if (state == WEBP_DEMUX_PARSE_ERROR) return DamagedWebp();
    if (state != WEBP_DEMUX_DONE) return CutShort();
    WebPIterator frame;
    WebPBitstreamFeatures features;
    if (WebPDemuxGetFrame(parts.get(), 1, &frame) == 0 ||
        WebPGetFeatures(frame.fragment.bytes, frame.fragment.size, &features) !=
            VP8_STATUS_OK)
      return DamagedWebp();
    const Size size = {features.height, features.width};
    if (size != Size{WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT),
                     WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH)})
      return Invalid("its first frame covers only a part of the picture");
    if (size.pixels() > kMaxWebpPixels) {
      return Invalid("it has ", size.width, " x ", size.height,
                     " pixels, but the limit for WebP is ", kMaxWebpPixels);
    }
    // The library holds the whole result, and as much again for lossless data.
    parsed_header = {.size = size,
                     .orientation = ReadOrientation(ChunkOf(*parts, "EXIF"),
                                                    ChunkOf(*parts, "XMP ")),
                     .working_bytes = size.pixels() * (2 * kPixelBytes + 1)};
    data_ = frame.fragment;
    return absl::OkStatus();
  }

  // Each is a type, a little-endian length, and its content, padded to be even.
  int64_t CountChunks() const {
    constexpr size_t kFileHeaderBytes = 12;
    const auto end_of = [&](size_t chunk) {
      uint32_t length = 0;
      std::memcpy(&length, data_.bytes + chunk + 4, sizeof(length));
      return chunk + 8 + length + length % 2;
    };
    const size_t end = std::min(data_.size, end_of(0));  // The file is one too.
    int64_t count = 0;
    for (size_t at = kFileHeaderBytes; at + 8 <= end; at = end_of(at)) ++count;
    return count;
  }

  // The library cannot pause, but it can be given its bytes a few at a time.
  absl::StatusOr<bool> Step(RowSink& rows) override {
    if (!is_decoded_) return Feed();
    int stride = 0;
    const uint8_t* pixels =
        WebPIDecGetRGB(webp_.get(), nullptr, nullptr, nullptr, &stride);
    std::memcpy(rows.Next(), pixels + rows_ * stride,
                parsed_header.size.width * kPixelBytes);
    rows.Push();
    return ++rows_ == parsed_header.size.height;
  }

  absl::StatusOr<bool> Feed() {
    // About a millisecond's worth. A header is read anew until it is whole, so
    // the number of steps has a bound.
    constexpr int64_t kPixelsPerStep = 64 << 10;
    constexpr int64_t kMostSteps = 256;
    if (!webp_) webp_.reset(WebPINewRGB(MODE_RGBA, nullptr, 0, 0));
    const int64_t steps = std::min(
        CeilDiv(parsed_header.size.pixels(), kPixelsPerStep), kMostSteps);
    fed_ = std::min(data_.size, fed_ + data_.size / steps + 1);
    const VP8StatusCode status = WebPIUpdate(webp_.get(), data_.bytes, fed_);
    is_decoded_ = status == VP8_STATUS_OK;
    if (is_decoded_ || (status == VP8_STATUS_SUSPENDED && fed_ < data_.size))
      return false;
    return DamagedWebp();
  }

  static constexpr int64_t kMaxChunks = 10'000;
  // Room for an 8K frame. A few bytes can stand for all of a plain picture, and
  // the library then decodes them with no pause.
  static constexpr int64_t kMaxWebpPixels = 1 << 25;

  WebPData data_;  // The file, and then its frame.
  std::unique_ptr<WebPIDecoder, decltype(&WebPIDelete)> webp_{nullptr,
                                                              WebPIDelete};
  size_t fed_ = 0;
  bool is_decoded_ = false;
  int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> NewWebpDecoder(absl::string_view file) {
  return std::make_unique<WebpDecoder>(file);
}

}  // namespace inlay::image
