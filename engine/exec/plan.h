// A compiled segment: commands, and where their buffers lie.
#ifndef ENGINE_EXEC_PLAN_H_
#define ENGINE_EXEC_PLAN_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/exec/command.h"
#include "inlay/tensor.h"

namespace inlay {

// Immutable once built, but for `tiny`, so any number of threads may run it at
// once.
struct Plan {
  struct Site {
    enum Kind : uint8_t { kArena, kInput, kOutput, kConstant };

    Kind kind;
    int64_t where;  // An offset in the arena, or an index.
  };

  struct Output {
    DataType type;
    Shape shape;
  };

  struct Origin {
    int node;
    const char* reason;  // For a raster.
  };

  // Fills `addresses` with where each buffer is, for one request.
  void Locate(std::byte* arena, absl::Span<const Tensor* const> inputs,
              absl::Span<std::byte* const> output_data,
              std::vector<std::byte*>& addresses) const;

  // Roughly the memory that it holds, apart from the model's weights.
  int64_t Bytes() const;

  std::vector<Command> commands;
  std::vector<Site> buffers;
  std::vector<Tensor> constants;
  std::vector<Output> outputs;
  int64_t arena_bytes = 0;
  int64_t run_bytes = 0;  // The arena and the outputs.
  int64_t own_constant_bytes = 0;

  // Whether its last run took only microseconds. The scheduler keeps it.
  std::atomic_ref<bool> tiny() const { return std::atomic_ref(is_tiny); }
  mutable bool is_tiny = false;

  // Over the products with packed weights.
  double packed_weights = 0;
  double packed_multiplies = 0;
  int64_t call_rows = 0;  // The most of any routine that works by rows.

  // For messages and reports.
  std::vector<Origin> origins;    // One per command.
  std::vector<int> moving_nodes;  // Those that only rearrange data.
  int planned_nodes = 0;
  int64_t peak_live_bytes = 0;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_PLAN_H_
