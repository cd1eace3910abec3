// Reduce, Normalize, Window and Index: commands that hand independent rows to
// one kernel. In each, the views list where the rows start.
#ifndef ENGINE_EXEC_ROWWISE_H_
#define ENGINE_EXEC_ROWWISE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "engine/exec/frame.h"
#include "engine/exec/narrowing.h"
#include "engine/kernels/epilogue.h"
#include "engine/kernels/normalize.h"
#include "engine/kernels/reduce.h"

namespace inlay {

struct ReduceCommand {
  ReduceOp op;
  DataType type;
  Access in;
  View reduced;  // From each start in `in`.
  Access out;
};
void Execute(const ReduceCommand& command, const Frame& frame);

struct NormalizeCommand {
  NormalizeOp op;
  int64_t length;
  float epsilon;
  Access in;
  Access scale;  // Optional.
  Access bias;   // Optional.
  Access out;
};
void Execute(const NormalizeCommand& command, const Frame& frame);

// A depthwise convolution. Its rows are pixels.
struct WindowCommand {
  int64_t channels;
  std::vector<int64_t> taps;
  Epilogue epilogue;
  Access in;
  Access weights;
  Access bias;  // Optional.
  Access out;
  std::shared_ptr<const Narrowing> narrowing;  // Null unless it is on bytes.
};
void Execute(const WindowCommand& command, const Frame& frame);

// For each start in `data`, gathers one slice per index. `out` has a start for
// every slice.
struct IndexCommand {
  int element_size;
  Axis axis;  // The one that the indices choose along.
  int64_t slice;
  Access data;
  Access indices;  // Contiguous int64.
  Access out;
};
// Fails, having written nothing, if an index is out of range.
absl::Status Execute(const IndexCommand& command, const Frame& frame);

// The error for an index outside [-extent, extent), or OK.
absl::Status CheckIndex(int64_t index, int64_t extent);

}  // namespace inlay

#endif  // ENGINE_EXEC_ROWWISE_H_
