// A request's way through a model's segments, branches and loops.
#ifndef ENGINE_RUN_FLOW_H_
#define ENGINE_RUN_FLOW_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "engine/plan/planner.h"
#include "engine/run/stack.h"
#include "engine/system/memory_budget.h"
#include "engine/tensor/datum.h"

namespace inlay {

// It stands at one segment of one body. If that is planned, the caller runs it
// and calls Pass. Otherwise the caller calls Advance.
//
// It may be started again, and then reuses its lists.
class Flow {
 public:
  // The caller then fills the slots of the model's inputs.
  void Start(const Body& main, MemoryBudget& memory, Dictionary& strings);
  // Lets go of all data.
  void Clear();

  bool ended() const { return depth_ == 1 && !at_segment(); }
  bool at_plan() const { return at_segment() && !segment().interpreted; }

  int64_t iterations() const { return iterations_; }
  const Body& body() const { return *top().body; }
  int segment_index() const { return top().segment; }
  const Segment& segment() const {
    return body().stages.segments[segment_index()];
  }
  Datum& slot(int index) { return top().slots[index]; }

  void Pass();

  // Interprets one node or a part of one, or leaves a subgraph that has ended.
  absl::Status Advance();

 private:
  // One body in progress.
  struct Activation {
    const Body* body = nullptr;
    int segment = 0;
    std::vector<Datum> slots;

    // If it is a loop's.
    int64_t iteration = 0;
    int64_t iterations = 0;
    bool conditional = false;
    std::vector<Stack> stacks;
  };

  Activation& top() { return activations_[depth_ - 1]; }
  const Activation& top() const { return activations_[depth_ - 1]; }
  bool at_segment() const {
    return segment_index() < std::ssize(body().stages.segments);
  }

  // The activation above the top, which is ready for its inputs.
  Activation& Prepare(const Body& body);
  // These have the top at `node`, and their operands in `data_`.
  absl::Status Enter(const Node& node);
  absl::Status Branch(const Node& node);
  absl::Status BeginLoop(const Node& node);
  absl::Status EndTurn(const Node& node);
  absl::Status BeginTurn(const Node& node);
  // Gives `inner` what it captures, and makes it the top.
  void Descend(const Node& node, Activation& inner);
  void Yield();  // Makes `data_` the node's outputs.

  MemoryBudget* memory_ = nullptr;
  Dictionary* strings_ = nullptr;
  std::deque<Activation> activations_;  // Those past `depth_` are spare.
  size_t depth_ = 0;
  int64_t iterations_ = 0;            // Of all loops together.
  std::vector<Datum> data_;           // On their way into or out of a node.
  std::shared_ptr<void> unfinished_;  // As Interpretation has it.
};

}  // namespace inlay

#endif  // ENGINE_RUN_FLOW_H_
