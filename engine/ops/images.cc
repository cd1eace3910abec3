// Operators that decode an image's file. As in their own runtimes, they do not
// turn it upright.
#include <memory>
#include <utility>
#include <vector>

#include "engine/image/decoder.h"
#include "engine/ops/control.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

enum class PixelFormat : uint8_t { kRgb, kBgr, kGrey };

// One file on its way into a tensor of [height, width, channels].
class Decoding final : public image::RowSink {
 public:
  Decoding(PixelFormat format, MemoryBudget& memory)
      : format_(format), memory_(memory) {}

  absl::Status Open(const Tensor& file) {
    if (file.type() != DataType::kUint8 || file.shape().size() != 1) {
      return Invalid("expected a file as a vector of uint8, got ",
                     TypeName(file.type()), " ", ShapeString(file.shape()));
    }
    INLAY_ASSIGN_OR_RETURN(
        decoder_, image::Decoder::Open(
                      {file.data<char>(), static_cast<size_t>(file.size())}));
    const auto& [size, orientation, working_bytes] = decoder_->header();
    INLAY_RETURN_IF_ERROR(charge_.Add(working_bytes));
    INLAY_ASSIGN_OR_RETURN(
        result_, memory_.BorrowTensor(
                     DataType::kUint8,
                     {size.height, size.width,
                      format_ == PixelFormat::kGrey ? 1 : image::kChannels}));
    next_ = result_.mutable_data<uint8_t>();
    row_.resize(size.width * image::kPixelBytes);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Advance() { return decoder_->Advance(*this); }
  const Tensor& result() const { return result_; }

 private:
  uint8_t* Next() override { return row_.data(); }

  void Push() override {
    const int first = format_ == PixelFormat::kBgr ? 2 : 0;
    const uint8_t* const end = row_.data() + row_.size();
    uint8_t* to = next_;
    for (const uint8_t* pixel = row_.data(); pixel < end;
         pixel += image::kPixelBytes) {
      if (format_ == PixelFormat::kGrey) {
        // ITU-R BT.601's luma, in 16-bit fixed point.
        *to++ = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] +
                 (1 << 15)) >>
                16;
      } else {
        *to++ = pixel[first];
        *to++ = pixel[1];
        *to++ = pixel[2 - first];
      }
    }
    next_ = to;
  }

  const PixelFormat format_;
  MemoryBudget& memory_;
  MemoryBudget::Charge charge_{memory_, MemoryBudget::Use::kRun};
  std::unique_ptr<image::Decoder> decoder_;
  std::vector<uint8_t> row_;
  Tensor result_;
  uint8_t* next_ = nullptr;
};

absl::StatusOr<Datum> DecodeFile(const Interpretation& call) {
  auto decoding =
      std::static_pointer_cast<Decoding>(std::exchange(call.unfinished, {}));
  if (!decoding) {
    INLAY_ASSIGN_OR_RETURN(const Tensor* file, Expect<Tensor>(call.inputs[0]));
    decoding = std::make_shared<Decoding>(
        *static_cast<const PixelFormat*>(call.prepared), call.memory);
    INLAY_RETURN_IF_ERROR(decoding->Open(*file));
  }
  INLAY_ASSIGN_OR_RETURN(const bool is_done, decoding->Advance());
  if (!is_done) call.unfinished = decoding;
  return decoding->result();
}

absl::StatusOr<std::shared_ptr<const void>> ReadPixelFormat(const Node& node) {
  INLAY_ASSIGN_OR_RETURN(
      const int format,
      ChooseWord(node, "pixel_format", {"RGB", "BGR", "Grayscale"}));
  return std::make_shared<PixelFormat>(static_cast<PixelFormat>(format));
}

absl::StatusOr<std::shared_ptr<const void>> ReadColorSpace(const Node& node) {
  INLAY_ASSIGN_OR_RETURN(const int space,
                         ChooseWord(node, "color_space", {"bgr", "rgb"}));
  return std::make_shared<PixelFormat>(space == 0 ? PixelFormat::kBgr
                                                  : PixelFormat::kRgb);
}

constexpr OpDef kImageOps[] = {
    {.name = "ImageDecoder",
     .inputs = "x",
     .attributes = "pixel_format:string",
     .interpret = DecodeFile,
     .prepare = ReadPixelFormat},
    {.name = "com.microsoft.extensions.DecodeImage",
     .inputs = "x",
     .attributes = "color_space:string",
     .interpret = DecodeFile,
     .prepare = ReadColorSpace},
};

}  // namespace

absl::Span<const OpDef> ImageOps() { return kImageOps; }

}  // namespace inlay
