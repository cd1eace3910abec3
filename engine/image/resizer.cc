#include "engine/image/resizer.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/blend.h"
#include "engine/kernels/copy.h"
#include "engine/tensor/sizes.h"

namespace inlay::image {
namespace {

// A column of a strip is the least that BlendBytes takes.
constexpr int64_t kStripRows = kBlendUnit / kPixelBytes;

int64_t PaddedRowBytes(int64_t width) {
  return CeilDiv(width * kPixelBytes, kBlendUnit) * kBlendUnit;
}

// Each row of the result is a blend of the latest source rows.
class DownPass final : public RowSink {
 public:
  DownPass(const Taps& taps, int64_t depth, int64_t width, RowSink& result)
      : runs_(taps.runs()),
        depth_(depth),
        width_(width),
        result_(result),
        ring_(depth * PaddedRowBytes(width)),
        blend_(PaddedRowBytes(width)) {
    // Twice, so that the rows of a run are side by side.
    for (int64_t i = 0; i < 2 * depth; ++i)
      places_.push_back(&ring_[i % depth * PaddedRowBytes(width)]);
  }

  uint8_t* Next() override { return places_[rows_ % depth_]; }

  void Push() override {
    ++rows_;
    for (; !runs_.empty(); runs_.remove_prefix(1)) {
      const auto& [first, weights] = runs_.front();
      if (first + std::ssize(weights) > rows_) return;
      BlendBytes(&places_[first % depth_], weights, blend_.data(),
                 std::ssize(blend_));
      std::memcpy(result_.Next(), blend_.data(), width_ * kPixelBytes);
      result_.Push();
    }
  }

 private:
  absl::Span<const Taps::Run> runs_;  // Of the rows still to be made.
  const int64_t depth_;
  const int64_t width_;
  RowSink& result_;
  std::vector<uint8_t> ring_;
  std::vector<uint8_t*> places_;
  std::vector<uint8_t> blend_;
  int64_t rows_ = 0;
};

// It transposes a strip of rows, so that it too blends whole vectors.
class AcrossPass final : public RowSink {
 public:
  AcrossPass(const Taps& taps, int64_t height, RowSink& result)
      : taps_(taps),
        rows_left_(height),
        result_(result),
        strip_(taps.length() * kBlendUnit),
        columns_(strip_.size()),
        blends_(taps.runs().size() * kBlendUnit),
        rows_(blends_.size()) {
    for (int64_t x = 0; x < taps.length(); ++x)
      places_.push_back(&columns_[x * kBlendUnit]);
  }

  uint8_t* Next() override {
    return &strip_[count_ * taps_.length() * kPixelBytes];
  }

  void Push() override {
    --rows_left_;
    if (++count_ < kStripRows && rows_left_ > 0) return;
    const int64_t width = std::ssize(taps_.runs());
    Transpose(strip_, kStripRows, taps_.length(), columns_);
    for (int64_t x = 0; x < width; ++x) {
      const auto& [first, weights] = taps_.runs()[x];
      BlendBytes(places_.data() + first, weights, &blends_[x * kBlendUnit],
                 kBlendUnit);
    }
    Transpose(blends_, width, kStripRows, rows_);
    for (int64_t y = 0; y < count_; ++y) {
      std::memcpy(result_.Next(), &rows_[y * width * kPixelBytes],
                  width * kPixelBytes);
      result_.Push();
    }
    count_ = 0;
  }

 private:
  static void Transpose(const std::vector<uint8_t>& from, int64_t height,
                        int64_t width, std::vector<uint8_t>& to) {
    CopyBlock(kPixelBytes, width, height, from.data(), {1, width}, to.data(),
              {height, 1});
  }

  const Taps& taps_;
  int64_t rows_left_;
  int64_t count_ = 0;  // Of rows in the strip.
  RowSink& result_;
  std::vector<uint8_t> strip_;
  std::vector<uint8_t> columns_;
  std::vector<const uint8_t*> places_;
  std::vector<uint8_t> blends_;
  std::vector<uint8_t> rows_;
};

}  // namespace

int64_t Resizer::BytesFor(const Resizing& resizing) {
  const auto& [down, across, filter, goes_down_first] = resizing;
  const int64_t ring_width = goes_down_first ? across.source : across.kept;
  return Taps::BytesFor(down, filter) + Taps::BytesFor(across, filter) +
         (Taps::MostInRun(down, filter) + 2) * PaddedRowBytes(ring_width) +
         3 * kBlendUnit * (across.source + across.kept);
}

Resizer::Resizer(const Resizing& resizing, RowSink& result)
    : down_(resizing.down, resizing.filter),
      across_(resizing.across, resizing.filter),
      row_(resizing.across.source * kPixelBytes) {
  const int64_t depth = Taps::MostInRun(resizing.down, resizing.filter);
  if (resizing.goes_down_first) {
    second_pass_ =
        std::make_unique<AcrossPass>(across_, resizing.down.kept, result);
    first_pass_ = std::make_unique<DownPass>(down_, depth, across_.length(),
                                             *second_pass_);
  } else {
    second_pass_ =
        std::make_unique<DownPass>(down_, depth, resizing.across.kept, result);
    first_pass_ =
        std::make_unique<AcrossPass>(across_, down_.length(), *second_pass_);
  }
}

// What the crop leaves out goes no further.
void Resizer::Push() {
  const int64_t row = rows_++ - down_.begin();
  if (row < 0 || row >= down_.length()) return;
  std::memcpy(first_pass_->Next(), &row_[across_.begin() * kPixelBytes],
              across_.length() * kPixelBytes);
  first_pass_->Push();
}

}  // namespace inlay::image
