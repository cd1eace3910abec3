#include "engine/image/preprocessing.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"

namespace inlay::image {
namespace {

Size ResizedSize(const Preprocessing& steps, Size size) {
  if (!steps.shortest_edge) return steps.size.value_or(size);
  const int64_t shortest = std::min(size.height, size.width);
  return {*steps.shortest_edge * size.height / shortest,
          *steps.shortest_edge * size.width / shortest};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Preprocessor>> Preprocessor::Open(
    const Preprocessing& steps, absl::string_view file) {
  INLAY_ASSIGN_OR_RETURN(auto decoder, Decoder::Open(file));
  auto preprocessor = std::make_unique<Preprocessor>(steps, std::move(decoder));
  // With no crop, a thin strip would become a vast image.
  const Size size = preprocessor->size();
  if (std::max(size.height, size.width) > kMaxSide ||
      size.pixels() > kMaxPixels)
    return Invalid("it would be resized to ", size.width, " x ", size.height,
                   " pixels, but the limit is ", kMaxPixels, ", and ", kMaxSide,
                   " on a side");
  return preprocessor;
}

Preprocessor::Preprocessor(const Preprocessing& steps,
                           std::unique_ptr<Decoder> decoder)
    : steps_(steps), decoder_(std::move(decoder)) {
  const Size source = decoder_->header().upright_size();
  const Size resized = ResizedSize(steps, source);
  size_ = steps.crop.value_or(resized);
  const Orientation& orientation = decoder_->header().orientation;
  // This is Pillow 13's rule. Earlier versions went across first.
  const bool is_tall = source.height - resized.height >
                       2 * std::max<int64_t>(source.width - resized.width, 0);
  resizing_ = {.down = {source.height, resized.height, size_.height},
               .across = {source.width, resized.width, size_.width},
               .filter = steps.filter,
               .goes_down_first = is_tall != orientation.transposes};
  if (orientation.transposes) std::swap(resizing_.down, resizing_.across);
  resizing_.down.is_flipped = orientation.flips_rows;
  resizing_.across.is_flipped = orientation.flips_columns;
}

int64_t Preprocessor::working_bytes() const {
  return decoder_->header().working_bytes + Resizer::BytesFor(resizing_);
}

absl::StatusOr<bool> Preprocessor::Advance(float* result) {
  if (!resizer_) {
    result_ = result;
    row_.resize(resizing_.across.kept * kPixelBytes);
    resizer_.emplace(resizing_, static_cast<RowSink&>(*this));
  }
  return decoder_->Advance(*resizer_);
}

// The rows come as they are stored, and are turned upright here, where they are
// fewest.
void Preprocessor::Push() {
  const auto place = [](const Axis& axis, int64_t index) {
    return axis.is_flipped ? axis.kept - 1 - index : index;
  };
  const bool transposes = decoder_->header().orientation.transposes;
  const int64_t start =
      place(resizing_.down, rows_++) * (transposes ? 1 : size_.width);
  const int64_t stride = transposes ? size_.width : 1;
  for (int c = 0; c < kChannels; ++c) {
    const int plane = steps_.puts_blue_first ? kChannels - 1 - c : c;
    float* line = result_ + plane * size_.pixels() + start;
    for (int64_t x = 0; x < resizing_.across.kept; ++x)
      line[place(resizing_.across, x) * stride] =
          steps_.values[c][row_[x * kPixelBytes + c]];
  }
}

}  // namespace inlay::image
