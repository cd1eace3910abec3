// Plans and caches, described for people and metrics.
#ifndef ENGINE_PLAN_REPORT_H_
#define ENGINE_PLAN_REPORT_H_

#include <cstdint>
#include <string>
#include <vector>

namespace inlay {

struct CommandReport {
  std::string kind;    // "MatMul", "Raster", ...
  std::string node;    // The node that it came from.
  std::string detail;  // Sizes and fused work.
  std::string
      reason;  // Why the data must move; empty unless it only moves data.
  int64_t flops = 0;
  int64_t bytes_copied = 0;  // Non-zero only if it does nothing but move data.
};

struct SegmentReport {
  std::vector<std::string> keyed_by;  // Tensors whose values are in the key.
  std::vector<CommandReport> commands;
  std::vector<std::string> views;  // Nodes that became address arithmetic.
  int planned_nodes = 0;           // Nodes that were computed while planning.
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;  // The least that any arena could be.
};

// One model's use of one cache. Hits, misses and evictions only grow.
struct CacheCounters {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t evictions = 0;
  int64_t entries = 0;
  int64_t bytes = 0;
};

struct CacheStats {
  CacheCounters plans;
  CacheCounters shapes;  // A miss is one operator inferred and lowered.
};

}  // namespace inlay

#endif  // ENGINE_PLAN_REPORT_H_
