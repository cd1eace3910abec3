#include "engine/exec/winograd.h"

#include <algorithm>
#include <array>

#include "engine/exec/scratch.h"
#include "engine/kernels/gemm.h"
#include "engine/kernels/winograd.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

constexpr int64_t kMaxChannels = 512;

// A block of tiles is transformed once, and stays in the second-level cache
// while every panel of the weights streams past it.
constexpr int64_t kBlockFloats = 128 << 10;
constexpr int64_t kLeastBlockTiles = 18;
constexpr int64_t kMostBlockTiles = 30;

// A cache line between the points keeps them in different sets of the cache.
constexpr int64_t kLine = kAlignment / sizeof(float);

// A block's pixels, and then each tile's padding and its sums for one panel.
constexpr int64_t kWidestPanel = 64;
static_assert(std::max(kBlockFloats,
                       kWinogradPoints* kLeastBlockTiles* kMaxChannels) +
                  kWinogradPoints * kMostBlockTiles *
                      (4 * kLine + kWidestPanel) <=
              kScratchFloats);

constexpr std::array<float, kMaxChannels> kZeros = {};

class Block {
 public:
  Block(const WinogradCommand& command, const Frame& frame, int64_t first,
        int64_t count)
      : command_(command),
        frame_(frame),
        layout_(GetGemmLayout()),
        count_(count),
        pitch_(RoundUp(command.channels, kLine) + kLine),
        pixels_step_(count * pitch_ | kLine),
        sums_step_(count * layout_.panel_width + kLine),
        pixels_(Scratch()),
        sums_(pixels_ + kWinogradPoints * pixels_step_) {
    for (int64_t i = 0; i < count; ++i) Load(first + i, i);
  }

  void Multiply(int64_t panel) const {
    const int64_t column = panel * layout_.panel_width;
    const int64_t columns =
        std::min<int64_t>(layout_.panel_width, command_.filters - column);
    const int64_t size = command_.channels * RoundUp(columns, layout_.lanes);
    const float* all = frame_.data<float>(command_.weights);
    const float* end = all + kWinogradPoints * command_.channels *
                                 RoundUp(command_.filters, layout_.lanes);
    std::array<const float*, kMostBlockTiles> in;
    std::array<float*, kMostBlockTiles> out;
    const GemmRun run{0, command_.channels};
    GemmBlock gemm{.rows = count_,
                   .columns = RoundUp(columns, layout_.lanes),
                   .a = in.data(),
                   .runs = {&run, 1},
                   .panel = all + kWinogradPoints * command_.channels * column,
                   .out = out.data(),
                   .out_is_cached = true};
    for (int64_t point = 0; point < kWinogradPoints;
         ++point, gemm.panel += size) {
      for (int64_t i = 0; i < count_; ++i) {
        in[i] = pixels_ + point * pixels_step_ + i * pitch_;
        out[i] = sums_ + point * sums_step_ + i * layout_.panel_width;
      }
      gemm.upcoming = {gemm.panel + size, static_cast<size_t>(std::min(
                                              size, end - gemm.panel - size))};
      Gemm(gemm);
    }
    for (int64_t i = 0; i < count_; ++i) {
      TransformSums(sums_ + i * layout_.panel_width, sums_step_, tiles_[i],
                    column, columns, frame_.First(command_.bias),
                    command_.epilogue);
    }
  }

 private:
  // Transforms a tile's pixels, and finds where its results go.
  void Load(int64_t tile, int64_t slot) {
    const int64_t across = CeilDiv(command_.width, kWinogradOutputs);
    const int64_t down = CeilDiv(command_.height, kWinogradOutputs);
    const int64_t left = tile % across * kWinogradOutputs;
    const int64_t top = tile / across % down * kWinogradOutputs;
    const auto find = [&](const Images& images, int side, auto missing,
                          auto& pixels) {
      pixels.fill(missing);
      if (images.corners.buffer == kNoBuffer) return;
      float* corner = images.Pixel(frame_, tile / across / down, top, left);
      const int halo = side - kWinogradOutputs;
      for (int64_t y = 0;
           y < std::min<int64_t>(side, command_.height + halo - top); ++y) {
        for (int64_t x = 0;
             x < std::min<int64_t>(side, command_.width + halo - left); ++x) {
          pixels[y * side + x] = corner + y * images.row + x * images.column;
        }
      }
    };
    WinogradPixels pixels;
    find(command_.in, kWinogradInputs, kZeros.data(), pixels);
    find(command_.residual, kWinogradOutputs, nullptr, tiles_[slot].residual);
    find(command_.out, kWinogradOutputs, nullptr, tiles_[slot].out);
    TransformPixels(pixels, command_.channels, pixels_ + slot * pitch_,
                    pixels_step_);
  }

  const WinogradCommand& command_;
  const Frame& frame_;
  const GemmLayout layout_;
  const int64_t count_;
  const int64_t pitch_;  // Between two tiles' channels.
  const int64_t pixels_step_;
  const int64_t sums_step_;
  float* const pixels_;
  float* const sums_;
  std::array<WinogradTile, kMostBlockTiles> tiles_;
};

int64_t TilesOf(int64_t height, int64_t width) {
  return CeilDiv(height, kWinogradOutputs) * CeilDiv(width, kWinogradOutputs);
}

}  // namespace

std::optional<Images> Images::Of(const Access& starts, int64_t height,
                                 int64_t width) {
  if (starts.buffer == kNoBuffer) return Images();
  const std::optional<Matrices> split =
      SplitMatrices(starts.view, height, width);
  if (!split) return std::nullopt;
  return Images{{starts.buffer, split->starts}, split->row, split->column};
}

bool WinogradPays(int64_t height, int64_t width, int64_t channels,
                  int64_t filters) {
  // With fewer tiles, reading four times the weights takes longer than the
  // products that are saved. With fewer channels or filters, the transforms do.
  constexpr int64_t kLeastTiles = 12;
  constexpr int64_t kLeastChannels = 24;
  const int64_t tiles = TilesOf(height, width);
  return tiles >= kLeastTiles &&
         2 * tiles * kWinogradPoints <= 9 * height * width &&
         std::min(channels, filters) >= kLeastChannels &&
         channels <= kMaxChannels;
}

void Execute(const WinogradCommand& command, const Frame& frame) {
  const int64_t tiles =
      command.out.corners.view.size() * TilesOf(command.height, command.width);
  const int64_t blocks = CeilDiv(
      tiles, std::clamp(kBlockFloats / kWinogradPoints / command.channels,
                        kLeastBlockTiles, kMostBlockTiles));
  // Threads that share a block each transform it, so they do only when blocks
  // are few.
  const int64_t panels = CeilDiv(command.filters, GetGemmLayout().panel_width);
  const int64_t shares =
      blocks % frame.threads() == 0 || blocks > 3 * frame.threads()
          ? 1
          : std::min<int64_t>(panels, frame.threads());
  const int64_t multiplies =
      tiles * kWinogradPoints * command.channels * command.filters;
  frame.Divide(
      blocks * shares, multiplies / kMultipliesPerNanosecond,
      [&](int64_t begin, int64_t end) {
        for (int64_t index = begin / shares; index * shares < end; ++index) {
          const int64_t first = tiles * index / blocks;
          const Block block(command, frame, first,
                            tiles * (index + 1) / blocks - first);
          const auto panel_at = [&](int64_t cell) {
            return panels *
                   std::clamp<int64_t>(cell - index * shares, 0, shares) /
                   shares;
          };
          for (int64_t panel = panel_at(begin); panel < panel_at(end); ++panel)
            block.Multiply(panel);
        }
      });
}

}  // namespace inlay
