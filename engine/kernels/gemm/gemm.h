// The kernels of the matrix product, out = epilogue(a b), and the table of
// them. docs/internals/products.md defines the words.
#ifndef ENGINE_KERNELS_GEMM_GEMM_H_
#define ENGINE_KERNELS_GEMM_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "engine/geometry/view.h"
#include "engine/kernels/epilogue.h"
#include "engine/kernels/number_format.h"
#include "engine/kernels/quantization.h"
#include "engine/kernels/target.h"
#include "engine/tensor/sizes.h"

namespace inlay {

// A contiguous part of every row of `a`, in elements from the row's start.
struct GemmSpan {
  int64_t offset;
  int64_t length;

  bool operator==(const GemmSpan&) const = default;
};

// The depths that share a scale, where weights are quantised by blocks.
inline constexpr int64_t kBlockDepth = 32;
// What a block of a row of `a` takes, once it is quantised too.
inline constexpr int64_t kRowBlockBytes = 40;

struct BlockScale {
  float scale;
  uint8_t zero;
};

// At most `nr` columns of `b`, as they lie before packing.
struct WeightColumns {
  DataType type;
  std::byte* data;  // Only unpacking writes it.
  BlockStrides strides;
  int64_t depth;
  int64_t columns;
  int64_t width;  // Of their panel: the columns, rounded up to `lanes`.
  // If they are levels that are quantised by blocks: each column's, in turn.
  const BlockScale* blocks = nullptr;
};

// Turns some columns of `b` into a *panel*, the layout that a kernel reads.
struct WeightPacker {
  // A panel takes this times its width.
  int64_t (*column_bytes)(int64_t depth);
  void (*pack)(const WeightColumns& from, std::byte* panel);
  // It may be null if packing rounds the weights.
  void (*unpack)(const std::byte* panel, const WeightColumns& to);
  // Gives one column's weights, as an embedding reads them. It may be null.
  void (*read_column)(const std::byte* panel, int64_t width, int64_t column,
                      absl::Span<float> to) = nullptr;
  // A panel may be cut at multiples of this depth, and each piece is then laid
  // out as a panel of its own depth would be. 0 if it may not be, as when
  // scales follow all of its groups.
  int64_t depth_step = 0;
  bool rounds = false;  // Whether packing loses some of the weights' bits.
};

// The bytes of a group: the `kr` consecutive depths that one lane multiplies at
// once.
inline constexpr int64_t kGroupBytes = 4;
// How far past a row's last group packing may write.
inline constexpr int64_t kRowSlackBytes = 64;

// Some rows of `a`, to be packed.
struct GemmRows {
  DataType type;
  int64_t count;
  // Where each starts. Packing makes it point to the packed row, which is whole
  // groups, with zeros past the depth.
  const std::byte** starts;
  absl::Span<const GemmSpan> spans;
  std::byte* to;  // Room for them, `pitch` bytes apart.
  int64_t pitch;
  // For kDynamicInt8, packing sets each one's zero and scale. For kInt8, an
  // int8 becomes a uint8 that is 128 more, and if `needs_sums`, packing sets
  // each one's sum.
  RowParameters* parameters;
  bool needs_sums;
};

// Some rows, times some of the depth of one panel.
//
// Each result is summed in order of depth, from zero, in one chain. Its bits
// therefore do not depend on how the rows, columns or depth are divided.
struct GemmBlock {
  int64_t depth() const {
    int64_t sum = 0;
    for (const GemmSpan& span : spans) sum += span.length;
    return sum;
  }

  int64_t rows;
  int64_t columns;  // At most `nr`.

  const std::byte* const* a;         // The start of each row.
  absl::Span<const GemmSpan> spans;  // Packed rows are one span, from 0.
  const std::byte* panel;            // At the depth of the first span.

  // Row r's results start `column` elements after out[r]. `bias`, each row of
  // `residual` and `column_parameters` are also read from `column` on. The
  // first two may be null.
  std::byte* const* out;
  int64_t column = 0;
  const float* bias = nullptr;
  const std::byte* const* residual = nullptr;

  bool resume = false;  // Whether `out` holds the sums of earlier depths.
  const Epilogue* epilogue = nullptr;  // Null unless these are the last depths.

  // Only for sums of integers. If the rows are `alike` there is one set of
  // parameters for them all, which has only a zero.
  const ColumnParameters* column_parameters = nullptr;
  const RowParameters* row_parameters = nullptr;
  bool alike = false;

  // Memory that the next block will need. It is fetched while this one
  // computes.
  absl::Span<const std::byte> upcoming;
  bool out_is_cached = false;  // If not, it is fetched ahead too.
};

// One row of the table.
struct GemmKernel {
  std::string Name() const;  // "int8 6x64 AVX-512-VNNI"

  // Of `columns` of weights in panels. All but the last are `nr` wide.
  int64_t PackedBytes(int64_t depth, int64_t columns) const {
    return pack_b->column_bytes(depth) * RoundUp(columns, lanes);
  }

  // Of a row of `a`, as it is packed.
  int64_t RowBytes(int64_t depth) const {
    const bool by_blocks = format == NumberFormat::kInt4Blocks ||
                           format == NumberFormat::kInt8Blocks;
    return by_blocks ? CeilDiv(depth, kBlockDepth) * kRowBlockBytes
                     : CeilDiv(depth, kr) * kGroupBytes;
  }

  // Only a kernel that reads rows where they lie takes their depth in parts.
  bool splits_depth() const {
    return pack_a == nullptr && pack_b->depth_step > 0;
  }

  NumberFormat format;
  Target target;  // The least that it needs.
  int mr;         // A tile's rows,
  int nr;         // its columns, and so a panel's width,
  int kr;         // and the depths in a group.
  int lanes;      // The columns in one vector.
  const WeightPacker* pack_b;
  void (*pack_a)(
      const GemmRows& rows);  // Null if they are read where they lie.
  void (*multiply)(const GemmBlock& block);
  // Call `multiply` in this mode. Its epilogue keeps denormals in either.
  Denormals denormals;
};

// The kernels that the current target can run, best first.
std::vector<const GemmKernel*> GemmKernels();

// The best of them for a format. There always is one.
const GemmKernel& FindGemmKernel(NumberFormat format);

// How a product is cut up to suit the caches. It changes no bits.
struct GemmBlocking {
  static constexpr int64_t kMaxRows = 252;   // A multiple of every `mr`.
  static constexpr int64_t kMaxDepth = 256;  // If the kernel splits it.

  int64_t depth;  // The most that one pass over a panel multiplies.
  int64_t rows;   // The most that meet each panel before the next.
  bool weights_stay_cached;
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_GEMM_GEMM_H_
