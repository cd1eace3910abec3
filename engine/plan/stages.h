// When each node runs: while planning, or on each request; and in which
// segment.
#ifndef ENGINE_PLAN_STAGES_H_
#define ENGINE_PLAN_STAGES_H_

#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/op.h"

namespace inlay {

// A part of the graph whose shapes all follow from its inputs' shapes and from
// the values of those inputs that are `keyed`.
//
// Tensors pass between segments in numbered slots: first the model's inputs,
// then every segment's outputs in turn.
struct Segment {
  struct Input {
    ValueId value;
    int slot;
    bool keyed;
  };
  struct Output {
    ValueId value;
    int slot;
    int port;  // Which of the model's outputs it is, or -1.
  };

  std::vector<int> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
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
  };

  std::vector<NodeInfo> nodes;
  std::vector<bool> needed;  // By value: whether a shape depends on its values.
  std::vector<Segment> segments;  // At least one.
  int slots = 0;
};

// Uses as few segments as it can. The graph has been through Rewrite.
Stages AssignStages(const Graph& graph);

}  // namespace inlay

#endif  // ENGINE_PLAN_STAGES_H_
