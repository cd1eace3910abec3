// When each node runs: while planning, or on each request; and in which
// segment.
#ifndef ENGINE_PLAN_STAGES_H_
#define ENGINE_PLAN_STAGES_H_

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/op.h"

namespace inlay {

// A part of the graph whose shapes all follow from its inputs' shapes and from
// the values of those inputs that are `keyed`.
//
// Or one *interpreted* node, which has no plan: a branch, a loop, or an
// operator on tensor lists. Its inputs and outputs are then the node's, in
// order.
//
// Data pass between segments in numbered slots, first of which are the graph's
// inputs.
struct Segment {
  static constexpr int kNoSlot = -1;  // For an operand that is left out.

  struct Input {
    ValueId value;
    int slot;
    bool keyed;
  };
  struct Output {
    ValueId value;
    int slot;
    int result;  // Which of the model's outputs it is, or -1.
  };

  std::vector<int> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<int> spent_slots;  // Those that nothing later reads.
  bool interpreted = false;
};

struct Stages {
  struct Use {
    ValueId value;
    Need need;
  };

  // All that planning reads of a node whose lowering is cached. A run flushes
  // the processor's caches, so this is kept small and in one place.
  struct NodeInfo {
    absl::InlinedVector<Use, 3> inputs;
    absl::InlinedVector<ValueId, 2> outputs;
    const OpDef* def;
    bool random;
    int signature;  // Equal for nodes with equal Node::Signature.
    // Whether a shape depends on its values, so it must run while planning.
    bool decides_shape = false;
    // Whether a node that depends only on shapes reads its values.
    bool feeds_planning = false;
    std::shared_ptr<const void> prepared;  // By its OpDef.
  };

  std::vector<NodeInfo> nodes;
  // By value: whether a shape depends on its values, or a slot holds them.
  std::vector<bool> needed;
  std::vector<Segment> segments;
  std::vector<Segment::Input> constants;  // In their slots from the start.
  // The graph's outputs that are left in slots. That is all of a subgraph's,
  // but only those of the model that no plan writes for the caller.
  std::vector<Segment::Output> results;
  int slots = 0;
};

// Numbers each Node::Signature, for all of one model's graphs.
using Signatures = std::map<std::string, int>;

// Uses as few segments as it can. The graph has been through Rewrite.
Stages AssignStages(const Graph& graph, bool is_subgraph,
                    Signatures& signatures);

}  // namespace inlay

#endif  // ENGINE_PLAN_STAGES_H_
