#include "cli/measurement.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <iterator>
#include <numeric>

#include "absl/strings/str_format.h"
#include "cli/plan_summary.h"
#include "engine/tensor/sizes.h"

namespace inlay::cli {
namespace {

void Accumulate(Cost& total, const Cost& part) {
  total.ms += part.ms;
  total.share += part.share;
  total.flops += part.flops;
}

std::vector<KindCost> GroupByKind(absl::Span<const CommandCost> commands) {
  std::vector<KindCost> kinds;
  for (const CommandCost& entry : commands) {
    auto kind = std::ranges::find(kinds, entry.command.kind, &KindCost::kind);
    if (kind == kinds.end()) kind = kinds.insert(kind, {entry.command.kind});
    ++kind->commands;
    Accumulate(kind->cost, entry.cost);
  }
  std::ranges::sort(kinds, std::greater(),
                    [](const KindCost& kind) { return kind.cost.ms; });
  return kinds;
}

}  // namespace

Latencies SummarizeLatencies(std::vector<double> samples_ms) {
  std::ranges::sort(samples_ms);
  const int64_t runs = std::ssize(samples_ms);
  const auto percentile = [&](int percent) {
    return samples_ms[CeilDiv(runs * percent, 100) - 1];
  };
  return {.runs = runs,
          .min_ms = samples_ms.front(),
          .mean_ms = std::reduce(samples_ms.begin(), samples_ms.end()) / runs,
          .p50_ms = percentile(50),
          .p90_ms = percentile(90),
          .p99_ms = percentile(99),
          .max_ms = samples_ms.back()};
}

std::string FormatLatencies(const Latencies& times) {
  return absl::StrFormat(
      "p50 %.4g ms, p90 %.4g, p99 %.4g, min %.4g, mean %.4g, max %.4g",
      times.p50_ms, times.p90_ms, times.p99_ms, times.min_ms, times.mean_ms,
      times.max_ms);
}

Profiler::Profiler(absl::Span<const SegmentReport> segments)
    : totals_(segments.size()) {
  for (int segment = 0; segment < std::ssize(segments); ++segment) {
    int index = 0;
    for (const CommandReport& command : segments[segment].commands) {
      totals_[segment].push_back({segment, index++, command});
    }
  }
}

absl::Status Profiler::AddRun(absl::Span<const CommandTiming> timings) {
  for (const CommandTiming& timing : timings) {
    if (timing.segment >= std::ssize(totals_) ||
        timing.command >= std::ssize(totals_[timing.segment])) {
      return absl::FailedPreconditionError(
          "cannot profile a model whose plan changes from run to run");
    }
    CommandCost& total = totals_[timing.segment][timing.command];
    total.cost.ms +=
        std::chrono::duration<double, std::milli>(timing.duration).count();
    total.cost.flops += static_cast<double>(total.command.flops);
  }
  ++runs_;
  return absl::OkStatus();
}

Profile Profiler::Finish() const {
  Profile profile;
  double all_ms = 0;
  for (const std::vector<CommandCost>& segment : totals_) {
    for (const CommandCost& total : segment) {
      Cost& cost = profile.commands.emplace_back(total).cost;
      cost.ms /= runs_;
      cost.flops /= runs_;
      all_ms += cost.ms;
    }
  }
  for (CommandCost& entry : profile.commands) {
    entry.cost.share = all_ms > 0 ? entry.cost.ms / all_ms : 0;
    if (IsCopy(entry.command)) Accumulate(profile.copies, entry.cost);
  }
  profile.kinds = GroupByKind(profile.commands);
  return profile;
}

}  // namespace inlay::cli
