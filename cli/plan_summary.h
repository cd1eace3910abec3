// Totals over the segments of a plan.
#ifndef CLI_PLAN_SUMMARY_H_
#define CLI_PLAN_SUMMARY_H_

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "absl/types/span.h"
#include "engine/plan/report.h"

namespace inlay::cli {

// Whether a command does nothing but move data, whatever its kind.
inline bool IsCopy(const CommandReport& command) {
  return command.bytes_copied > 0;
}

struct PlanSummary {
  int64_t commands = 0;
  int64_t views = 0;
  int64_t planned_nodes = 0;
  int64_t flops = 0;
  int64_t bytes_copied = 0;
  int64_t arena_bytes = 0;  // The largest of any segment.
};

inline PlanSummary Summarize(absl::Span<const SegmentReport> segments) {
  PlanSummary summary;
  for (const SegmentReport& segment : segments) {
    summary.commands += std::ssize(segment.commands);
    summary.views += std::ssize(segment.views);
    summary.planned_nodes += segment.planned_nodes;
    summary.arena_bytes = std::max(summary.arena_bytes, segment.arena_bytes);
    for (const CommandReport& command : segment.commands) {
      summary.flops += command.flops;
      summary.bytes_copied += command.bytes_copied;
    }
  }
  return summary;
}

}  // namespace inlay::cli

#endif  // CLI_PLAN_SUMMARY_H_
