#include "cli/measurement.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <iterator>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "cli/plan_summary.h"
#include "cli/text.h"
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

// A row that starts with the columns of `cost`.
std::vector<std::string> CostRow(const Cost& cost,
                                 std::vector<std::string> rest) {
  rest.insert(
      rest.begin(),
      {absl::StrFormat("%.4f", cost.ms),
       absl::StrFormat("%.1f%%", cost.share * 100),
       cost.flops > 0 ? absl::StrFormat("%.1f", cost.gflop_per_second()) : ""});
  return rest;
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

Profile SummarizeProfile(const ProfileTotals& totals) {
  // It may have only the end of a run that began earlier.
  const auto runs = static_cast<double>(std::max<int64_t>(totals.runs, 1));
  Profile profile;
  double all_ms = 0;
  for (const CommandTotal& total : totals.commands) {
    const std::chrono::duration<double, std::milli> time = total.time;
    const Cost cost = {.ms = time.count() / runs, .flops = total.flops / runs};
    profile.commands.push_back(
        {total.segment, total.index, total.command, cost});
    all_ms += cost.ms;
  }
  for (CommandCost& entry : profile.commands) {
    entry.cost.share = all_ms > 0 ? entry.cost.ms / all_ms : 0;
    if (IsCopy(entry.command)) Accumulate(profile.copies, entry.cost);
  }
  profile.kinds = GroupByKind(profile.commands);
  return profile;
}

std::string FormatProfile(const Profile& profile) {
  Table commands("rrrlll");
  commands.Add({"ms", "share", "GFLOP/s", "kind", "node", "detail"});
  for (const CommandCost& entry : profile.commands) {
    const CommandReport& command = entry.command;
    commands.Add(
        CostRow(entry.cost, {command.kind, command.node, command.detail}));
  }
  Table kinds("rrrlr");
  kinds.Add({"ms", "share", "GFLOP/s", "kind", "commands"});
  for (const KindCost& kind : profile.kinds) {
    kinds.Add(CostRow(kind.cost, {kind.kind, absl::StrCat(kind.commands)}));
  }
  return absl::StrCat(
      "\nBy command\n", commands.ToString(), "\nBy kind\n", kinds.ToString(),
      absl::StrFormat("Copies take %.4f ms, %.1f%% of the time.\n",
                      profile.copies.ms, profile.copies.share * 100));
}

}  // namespace inlay::cli
