// Matrix products on bytes. A 32-bit word holds four consecutive depths, or two
// of bfloat16, and panels of words have the shape of GemmLayout.
#ifndef ENGINE_KERNELS_NARROW_GEMM_H_
#define ENGINE_KERNELS_NARROW_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/kernels/gemm.h"
#include "engine/kernels/landing.h"

namespace inlay {

enum class Arithmetic : uint8_t {
  kFloat32,
  kBFloat16,  // Floats that are rounded first, as are those of kInt8.
  kInt8,
  kIntegers,  // Bytes, with exact sums.
};

constexpr int64_t WordsFor(Arithmetic arithmetic, int64_t depth) {
  return arithmetic == Arithmetic::kBFloat16 ? (depth + 1) / 2
                                             : (depth + 3) / 4;
}

// The words of a panel of bytes are followed by two more rows: each column's
// sum, and for kInt8 its scale. A uint8 weight is stored less 128.
constexpr int64_t PanelHeight(Arithmetic arithmetic, int64_t depth) {
  return WordsFor(arithmetic, depth) +
         (arithmetic == Arithmetic::kBFloat16 ? 0 : 2);
}

// Of one row of uint8.
struct RowTerms {
  bool operator==(const RowTerms&) const = default;

  int32_t zero = 0;
  int32_t sum = 0;  // Needed only if the weights have zero points.
  float scale = 1;
};

// Some rows, times the whole of one panel.
struct NarrowBlock {
  Arithmetic arithmetic;  // kInt8 or kIntegers.
  int64_t rows;
  int64_t depth;
  int64_t columns;  // At most the panel's width.
  int64_t column;   // The first, within the rows of `out` and in `terms`.

  const std::byte* const* a;  // Whole words, with zeros past the depth.
  const int32_t* panel;
  absl::Span<const int32_t> upcoming;  // Fetched meanwhile.

  // One for each row. If they are `alike`, just one, which has only a zero.
  const RowTerms* row_terms;
  bool alike;
  const ColumnTerms* terms;
  const Landing* landing;
  const Epilogue* epilogue;  // Its scale and divisor count only for floats.
  const std::byte* const* residual;  // Or null.
  std::byte* const* out;
};
void NarrowGemm(const NarrowBlock& block);

}  // namespace inlay

#endif  // ENGINE_KERNELS_NARROW_GEMM_H_
