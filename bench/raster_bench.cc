// Rasters against memcpy of the same bytes, in turn, on one thread.
#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "bench/timer.h"
#include "engine/exec/raster.h"
#include "engine/tensor/buffer.h"

namespace inlay::bench {
namespace {

constexpr int kRounds = 21;
constexpr int64_t kBytesPerRound = 128 << 20;

void Compare(const char* name, int64_t rows, int64_t columns, bool transposed) {
  const int64_t bytes = rows * columns * int64_t{sizeof(float)};
  const Buffer from = Buffer::Allocate(bytes).value();
  const Buffer to = Buffer::Allocate(bytes).value();
  std::memset(from.data(), 1, bytes);
  const std::array buffers = {from.data(), to.data()};
  const View all = View::Dense(rows * columns);
  const RasterCommand raster = MakeRaster(
      sizeof(float),
      {{0, transposed ? View(0, {columns, rows}, {1, columns}) : all, all}}, 1);
  // Called through a volatile pointer, so that no repeat can be left out.
  auto* volatile copy = &std::memcpy;

  const auto repeats = static_cast<int>(kBytesPerRound / bytes);
  std::vector<double> speeds;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    const double theirs =
        Seconds([&] { copy(to.data(), from.data(), bytes); }, repeats);
    const double ours =
        Seconds([&] { Execute(raster, Frame(buffers, nullptr)); }, repeats);
    speeds.push_back(static_cast<double>(bytes) / ours / 1e9);
    ratios.push_back(theirs / ours);
  }
  std::printf("| %s | %ld x %ld | %.1f | **%.2f** | %.2f to %.2f |\n", name,
              rows, columns, Quantile(speeds), Quantile(ratios),
              Quantile(ratios, 0.1), Quantile(ratios, 0.9));
}

}  // namespace
}  // namespace inlay::bench

int main() {
  std::printf(
      "\n## Rasters, one thread\n\n"
      "| Raster | Floats | GB/s | Of memcpy's speed | Spread |\n"
      "| --- | --- | --- | --- | --- |\n");
  for (const bool transposed : {false, true}) {
    for (const auto& [rows, columns] : {std::array<int64_t, 2>{256, 256},
                                        {1000, 1000},
                                        {2048, 4096},
                                        {3000, 2800}}) {
      inlay::bench::Compare(transposed ? "Transpose" : "Contiguous", rows,
                            columns, transposed);
    }
  }
}
