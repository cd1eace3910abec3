// One model's source of plans.
#ifndef ENGINE_PLAN_PLANNER_H_
#define ENGINE_PLAN_PLANNER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/exec/plan.h"
#include "engine/graph/graph.h"
#include "engine/plan/cache.h"
#include "engine/plan/compiled.h"
#include "engine/plan/stages.h"
#include "engine/tensor/dictionary.h"
#include "engine/weights/weight_store.h"

namespace inlay {

// The model's graph, or one of its subgraphs.
struct Body {
  int number;  // Within the model.
  Graph graph;
  Stages stages;
  // For each node that has subgraphs, in the order of Node::Subgraphs.
  std::map<int, std::vector<const Body*>> inner;
};

// A bit for each of a segment's first outputs.
using OutputSet = uint64_t;
inline constexpr size_t kOutputSetBits = 64;

// Thread-safe.
class Planner {
 public:
  // The graph has been through Rewrite. Its large constants move to the weight
  // store. `cache` and `memory` must outlive the planner.
  Planner(Graph graph, Cache& cache, MemoryBudget& memory)
      : Planner(Compiled{std::move(graph)}, cache, memory) {}
  // Its plans suit that many threads, and give the same bits on any number.
  Planner(Compiled compiled, Cache& cache, MemoryBudget& memory,
          int threads = 1);

  // Call it once, first. It charges the weights to the budget, and packs them
  // where it can tell how, so that the first request need not.
  absl::Status Prepare();

  // It shares the planner's tensors.
  Compiled Snapshot();

  // The last few inputs for which the first segment had to be planned.
  RecentShapes recent_shapes() const;
  // Plans the first segment for these, skipping those that fail.
  void WarmUp(const RecentShapes& shapes);

  const Body& main() const { return bodies_.front(); }
  const Dictionary& strings() const { return strings_; }
  bool has_loops() const { return has_loops_; }
  CacheStats cache_stats() const { return account_.stats(); }
  int64_t weight_bytes() const { return store_.bytes(); }

  // The plan of a segment for these inputs, of which just the keyed have
  // values. `key` is scratch space, so that a hit allocates nothing. The
  // `unwanted` outputs are not computed, and have no elements.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(
      const Body& body, int segment, absl::Span<const Op::Argument> inputs,
      std::string& key, OutputSet unwanted = 0);
  // The same, but null unless it is cached.
  std::shared_ptr<const Plan> CachedPlan(const Body& body, int segment,
                                         absl::Span<const Op::Argument> inputs,
                                         std::string& key,
                                         OutputSet unwanted = 0);

 private:
  class SegmentPlanner;

  // What is known of one graph value while a plan is being built.
  struct State {
    Op::Argument argument = {};
    // Names its values uniquely within the model; 0 if nothing does.
    int64_t serial = 0;
    WeightId weight = -1;  // For a constant.
    int node = -1;         // The one that made it.
    int place = -1;        // Where the program has it, if it does yet.
  };

  // Takes its constants' ids from the front of `ids`, if that has any.
  const Body& AddBody(Graph graph, Signatures& signatures,
                      absl::Span<const WeightId>& ids);
  Graph SnapshotOf(const Body& body, std::vector<WeightId>& ids) const;

  static void MakeKey(const Body& body, int segment,
                      absl::Span<const Op::Argument> inputs, OutputSet unwanted,
                      std::string& key);

  // Whether the first segment's plan follows from the inputs' shapes alone.
  bool StartsFromShapes() const;
  absl::Status PlanStart(const InputShapes& shapes, bool keep);
  void Remember(absl::Span<const Op::Argument> inputs);

  // Plans the first segment from the sizes that the model declares. An open
  // first axis is 1, and any other is `open_size`.
  absl::Status PlanDeclared(int64_t open_size, bool keep);

  const Dictionary strings_;
  std::deque<Body> bodies_;
  bool has_loops_ = false;
  std::set<Shape> constant_shapes_;
  // By body and value; only the constants are known.
  std::vector<std::vector<State>> initial_states_;
  WeightStore store_;
  Cache::Account account_;
  int64_t memory_limit_;
  int threads_;
  std::atomic<int64_t> next_serial_ = 1;
  mutable std::mutex recent_mutex_;  // Guards the member below.
  RecentShapes recent_;
};

}  // namespace inlay

#endif  // ENGINE_PLAN_PLANNER_H_
