// MatMul: rows times a matrix, then an epilogue. Convolution is the case whose
// rows are overlapping windows.
#ifndef ENGINE_EXEC_MATMUL_H_
#define ENGINE_EXEC_MATMUL_H_

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "engine/exec/frame.h"
#include "engine/exec/narrowing.h"
#include "engine/kernels/copy.h"
#include "engine/kernels/gemm.h"

namespace inlay {

// Rows that meet the same matrices. Each view lists where they start: all those
// of the first matrix, then those of the second, and so on.
struct RowGroup {
  Access in;
  Access residual;  // Optional.
  Access out;
};

// The part of a row's depth that is multiplied in one pass over a panel.
struct DepthBlock {
  int64_t depth;
  absl::InlinedVector<GemmRun, 1> runs;

  bool operator==(const DepthBlock&) const = default;
};
using DepthBlocks = absl::InlinedVector<DepthBlock, 2>;

// `row` lists one row's elements from its start. Its last axis is contiguous.
// A narrow product takes its whole depth as one block.
DepthBlocks MakeDepthBlocks(const View& row, bool narrow);

struct MatMulCommand {
  int64_t rows() const;  // Per matrix, over all groups.

  int64_t batch;  // The number of matrices.
  int64_t depth;
  int64_t columns;
  DepthBlocks blocks;
  absl::InlinedVector<RowGroup, 1> groups;

  // Where each matrix starts. Unless `packed`, it has `matrix_strides`, and is
  // packed block by block on every run.
  Access matrices;
  bool packed;
  BlockStrides matrix_strides;

  Access bias;  // Optional: the start of a row for each matrix.
  Epilogue epilogue;
  std::shared_ptr<const Narrowing> narrowing;  // Null for float32.
};

void Execute(const MatMulCommand& command, const Frame& frame);

// Rows that start where `starts` says, from number `first` on.
struct RowRange {
  float* base = nullptr;
  const View* starts = nullptr;
  int64_t first = 0;
  bool rounded = false;  // Whether each holds bfloat16 already.
  bool cached = false;   // Whether they have been used just before.
};

// Computes `count` rows of a command that has one matrix, on the calling
// thread. These ranges stand in for its row group.
void MultiplyRows(const MatMulCommand& command, const Frame& frame,
                  int64_t count, RowRange in, RowRange residual, RowRange out);

// A command, as one request runs it.
struct Product {
  const void* weights() const { return frame.data(command->matrices.buffer); }

  const MatMulCommand* command;
  Frame frame;
};

// Whether two products with packed weights differ only in their row groups.
bool CanShare(const Product& a, const Product& b);

// Computes products that can share, in one pass over their weights. Each result
// has the bits that it would have alone.
void ExecuteTogether(absl::Span<const Product> products);

}  // namespace inlay

#endif  // ENGINE_EXEC_MATMUL_H_
