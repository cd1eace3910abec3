// Turns a product's rows into the words that kernels/narrow_gemm.h describes.
#ifndef ENGINE_KERNELS_NARROW_ROWS_H_
#define ENGINE_KERNELS_NARROW_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/kernels/narrow_gemm.h"

namespace inlay {

// How far past a row's last word it may be written.
inline constexpr int64_t kRowSlackBytes = 64;

struct NarrowRows {
  Arithmetic arithmetic;
  DataType type;  // Of the source. An int8 becomes a uint8 that is 128 more.
  int64_t count;
  const std::byte* const* from;
  absl::Span<const GemmRun> runs;
  std::byte* to;  // Rows are written in order, `pitch` bytes apart.
  int64_t pitch;
  // For kInt8, each gets its zero and scale. For kIntegers, each gets its sum,
  // unless this is null.
  RowTerms* terms;
};
void PrepareRows(const NarrowRows& rows);

}  // namespace inlay

#endif  // ENGINE_KERNELS_NARROW_ROWS_H_
