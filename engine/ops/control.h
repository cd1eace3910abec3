// The nodes that run between segments.
#ifndef ENGINE_OPS_CONTROL_H_
#define ENGINE_OPS_CONTROL_H_

#include <string_view>

#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/system/memory_budget.h"
#include "engine/tensor/datum.h"
#include "engine/tensor/dictionary.h"

namespace inlay {

// ONNX's If and Loop once their subgraphs are checked. A loop has both of its
// first two inputs, though either may be left out. All other control flow
// expands into these.
inline constexpr std::string_view kIf = "inlay.If";
inline constexpr std::string_view kLoop = "inlay.Loop";

// What OpDef::interpret is given.
struct Interpretation {
  const Node& node;
  absl::Span<const Datum> inputs;  // One that is left out holds nothing.
  MemoryBudget& memory;            // For new tensors.
  Dictionary& strings;             // The run's.
  const void* prepared;            // What OpDef::prepare gave.
  // If the operator leaves something here, its result is ignored, and it is
  // called again with that.
  std::shared_ptr<void>& unfinished;
};

}  // namespace inlay

#endif  // ENGINE_OPS_CONTROL_H_
