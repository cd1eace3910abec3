#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/plan_summary.h"
#include "cli/text.h"
#include "engine/session.h"
#include "engine/tensor/status.h"

namespace inlay::cli {
namespace {

void PrintCommands(const SegmentReport& segment) {
  Table commands("rlll");
  Table copies("rrl");
  for (size_t i = 0; i < segment.commands.size(); ++i) {
    const CommandReport& command = segment.commands[i];
    commands.Add({absl::StrCat(i), command.kind, command.node, command.detail});
    if (!command.reason.empty() || IsCopy(command)) {
      copies.Add({absl::StrCat(i), FormatBytes(command.bytes_copied),
                  absl::StrCat(command.node, ": ", command.reason)});
    }
  }
  if (!commands.empty()) std::cout << "Commands\n" << commands.ToString();
  if (!copies.empty()) std::cout << "Copies, and why\n" << copies.ToString();
}

void PrintSegment(size_t index, const SegmentReport& segment) {
  std::cout << "\nSegment " << index;
  if (!segment.keyed_by.empty()) {
    std::cout << ", planned for the values of "
              << absl::StrJoin(segment.keyed_by, ", ");
  }
  std::cout << '\n';
  PrintCommands(segment);
  if (!segment.views.empty()) {
    std::cout << "Nodes that became views\n" << WrapList(segment.views);
  }
  std::cout << absl::StrFormat("Arena: %s, for at most %s live\n",
                               FormatBytes(segment.arena_bytes),
                               FormatBytes(segment.peak_live_bytes));
}

void PrintSummary(const PlanSummary& summary) {
  Table table("lr");
  table.Add({"commands", absl::StrCat(summary.commands)});
  table.Add({"nodes that became views", absl::StrCat(summary.views)});
  table.Add(
      {"nodes computed in planning", absl::StrCat(summary.planned_nodes)});
  table.Add({"arithmetic", absl::StrFormat("%.4g GFLOP", summary.flops / 1e9)});
  table.Add({"copied", FormatBytes(summary.bytes_copied)});
  table.Add({"largest arena", FormatBytes(summary.arena_bytes)});
  std::cout << "\nIn all\n" << table.ToString();
}

}  // namespace

absl::Status Explain(const ExplainFlags& flags) {
  Runtime runtime({.threads = flags.local.threads});
  INLAY_ASSIGN_OR_RETURN(const auto session, LoadLocal(flags.local, runtime));
  INLAY_ASSIGN_OR_RETURN(
      const auto inputs,
      MakeInputs(session->inputs(), flags.local.inputs, flags.shapes));
  INLAY_ASSIGN_OR_RETURN(const auto segments, session->Explain(inputs));
  if (flags.json) {
    std::cout << PlanJson(flags.local.file, inputs, segments);
    return absl::OkStatus();
  }
  std::cout << flags.local.file << '\n' << DescribeTensors(inputs);
  for (size_t i = 0; i < segments.size(); ++i) PrintSegment(i, segments[i]);
  PrintSummary(Summarize(segments));
  return absl::OkStatus();
}

}  // namespace inlay::cli
