#include "engine/exec/narrow_packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "engine/tensor/sizes.h"
#include "inlay/shape.h"

namespace inlay {
namespace {

int64_t WidthOf(const PanelSource& source) {
  return RoundUp(source.columns, GetGemmLayout().lanes);
}

uint8_t FlipOf(const PanelSource& source) {
  return source.type == DataType::kUint8 ? 0x80 : 0;
}

// Calls visit(element, column, place), where `place` counts a panel's parts of
// kParts to a word.
template <typename T, int kParts, typename Visitor>
void ForEach(const PanelSource& source, Visitor visit) {
  const auto [type, data, strides, depth, columns] = source;
  const int64_t width = WidthOf(source);
  for (int64_t k = 0; k < depth; ++k) {
    T* row =
        reinterpret_cast<T*>(const_cast<std::byte*>(data)) + k * strides.row;
    const int64_t first = k / kParts * width * kParts + k % kParts;
    for (int64_t c = 0; c < columns; ++c)
      visit(row[c * strides.column], c, first + c * kParts);
  }
}

// Each column's largest magnitude becomes 127. One that is not finite makes its
// results NaN.
void RoundToBytes(const PanelSource& source, int8_t* bytes, int32_t* sums,
                  int32_t* scales) {
  std::vector<float> largest(source.columns);
  ForEach<const float, 4>(source, [&](float x, int64_t c, int64_t /*place*/) {
    largest[c] = std::max(largest[c], std::isnan(x) ? INFINITY : std::abs(x));
  });
  std::vector<float> to_steps(source.columns);
  for (int64_t c = 0; c < source.columns; ++c) {
    const float scale = std::isfinite(largest[c]) ? largest[c] / 127 : NAN;
    std::memcpy(scales + c, &scale, sizeof(scale));
    if (scale >= std::numeric_limits<float>::min()) to_steps[c] = 1 / scale;
  }
  ForEach<const float, 4>(source, [&](float x, int64_t c, int64_t place) {
    if (to_steps[c] == 0) return;
    sums[c] += bytes[place] =
        static_cast<int8_t>(x * to_steps[c] + kToInteger - kToInteger);
  });
}

}  // namespace

void PackPanel(Arithmetic arithmetic, const PanelSource& source,
               int32_t* panel) {
  const int64_t width = WidthOf(source);
  int32_t* sums = panel + WordsFor(arithmetic, source.depth) * width;
  std::fill_n(panel, PanelHeight(arithmetic, source.depth) * width, 0);
  auto* bytes = reinterpret_cast<int8_t*>(panel);
  if (arithmetic == Arithmetic::kInt8)
    return RoundToBytes(source, bytes, sums, sums + width);
  if (arithmetic == Arithmetic::kBFloat16) {
    return ForEach<const float, 2>(
        source, [&](float x, int64_t /*column*/, int64_t place) {
          const BFloat16 half(x);
          std::memcpy(bytes + 2 * place, &half, sizeof(half));
        });
  }
  ForEach<const uint8_t, 4>(
      source, [&, flip = FlipOf(source)](uint8_t x, int64_t c, int64_t place) {
        bytes[place] = static_cast<int8_t>(x ^ flip);
        // Like the products' own sums, these wrap.
        sums[c] = static_cast<int32_t>(int64_t{sums[c]} + bytes[place]);
      });
}

void UnpackPanel(const int32_t* panel, const PanelSource& source) {
  ForEach<uint8_t, 4>(
      source, [&, flip = FlipOf(source)](uint8_t& x, int64_t /*column*/,
                                         int64_t place) {
        x = reinterpret_cast<const uint8_t*>(panel)[place] ^ flip;
      });
}

}  // namespace inlay
