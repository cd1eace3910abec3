#include "cli/json.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/plan_summary.h"

namespace inlay::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names come from model files, which need not hold valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace) +
         "\n";
}

template <typename Range, typename Convert>
Json ArrayOf(const Range& range, Convert convert) {
  Json array = Json::array();
  for (const auto& element : range) array.push_back(convert(element));
  return array;
}

Json InputJson(const NamedTensor& input) {
  return {{"name", input.name},
          {"type", TypeName(input.tensor.type())},
          {"shape", input.tensor.shape()}};
}

Json CommandJson(const CommandReport& command) {
  return {{"kind", command.kind},
          {"node", command.node},
          {"detail", command.detail},
          {"flops", command.flops},
          {"bytes_copied", command.bytes_copied},
          {"reason", command.reason}};
}

Json SegmentJson(const SegmentReport& segment) {
  return {{"keyed_by", segment.keyed_by},
          {"commands", ArrayOf(segment.commands, CommandJson)},
          {"views", segment.views},
          {"planned_nodes", segment.planned_nodes},
          {"arena_bytes", segment.arena_bytes},
          {"peak_live_bytes", segment.peak_live_bytes}};
}

Json WithCost(Json json, const Cost& cost) {
  json["ms"] = cost.ms;
  json["share"] = cost.share;
  json["gflop_per_second"] = cost.gflop_per_second();
  return json;
}

Json LatenciesJson(const Latencies& times) {
  return {{"runs", times.runs},       {"min_ms", times.min_ms},
          {"mean_ms", times.mean_ms}, {"p50_ms", times.p50_ms},
          {"p90_ms", times.p90_ms},   {"p99_ms", times.p99_ms},
          {"max_ms", times.max_ms}};
}

Json ProfileJson(const Profile& profile) {
  const auto command_json = [](const CommandCost& entry) {
    Json json = {{"segment", entry.segment}, {"index", entry.index}};
    json.update(CommandJson(entry.command));
    return WithCost(std::move(json), entry.cost);
  };
  const auto kind_json = [](const KindCost& kind) {
    return WithCost({{"kind", kind.kind}, {"commands", kind.commands}},
                    kind.cost);
  };
  return {{"copy_ms", profile.copies.ms},
          {"copy_share", profile.copies.share},
          {"kinds", ArrayOf(profile.kinds, kind_json)},
          {"commands", ArrayOf(profile.commands, command_json)}};
}

}  // namespace

std::string PlanJson(const std::string& model,
                     absl::Span<const NamedTensor> inputs,
                     absl::Span<const SegmentReport> segments) {
  const PlanSummary summary = Summarize(segments);
  return Dump({{"model", model},
               {"inputs", ArrayOf(inputs, InputJson)},
               {"flops", summary.flops},
               {"bytes_copied", summary.bytes_copied},
               {"arena_bytes", summary.arena_bytes},
               {"segments", ArrayOf(segments, SegmentJson)}});
}

std::string MeasurementJson(const Measurement& measurement) {
  Json json = {{"model", measurement.model},
               {"inputs", ArrayOf(measurement.inputs, InputJson)},
               {"cpu", measurement.cpu},
               {"instruction_set", measurement.instruction_set},
               {"threads", measurement.threads},
               {"load_ms", measurement.load_ms},
               {"first_run_ms", measurement.first_run_ms}};
  json.update(LatenciesJson(measurement.latencies));
  if (measurement.profile) json["profile"] = ProfileJson(*measurement.profile);
  return Dump(json);
}

std::string LiveProfilesJson(absl::Span<const LiveProfile> profiles) {
  return Dump(ArrayOf(profiles, [](const LiveProfile& live) -> Json {
    return {{"model", live.model},
            {"version", live.version},
            {"runs", live.runs},
            {"profile", ProfileJson(live.profile)}};
  }));
}

std::string LoadJson(const std::string& model, const LoadResult& result) {
  Json json = {{"model", model},
               {"seconds", result.seconds},
               {"requests_per_second", result.requests_per_second},
               {"statuses", Json::object()},
               {"unsent", result.unsent}};
  for (const auto& [code, outcome] : result.outcomes) {
    json["statuses"][absl::StatusCodeToString(code)] = outcome.count;
  }
  if (result.latencies) json.update(LatenciesJson(*result.latencies));
  return Dump(json);
}

std::string TraceJson(absl::Span<const SegmentReport> segments,
                      absl::Span<const CommandTiming> timings) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  const auto event = [&](const CommandTiming& timing) -> Json {
    const CommandReport& command =
        segments[timing.segment].commands[timing.command];
    return {{"name", command.kind + " " + command.node},
            {"cat", command.kind},
            {"ph", "X"},  // A complete event: a start and a duration.
            {"ts", Microseconds(timing.start - timings.front().start).count()},
            {"dur", Microseconds(timing.duration).count()},
            {"pid", 1},
            {"tid", 1},
            {"args", CommandJson(command)}};
  };
  return Dump(
      {{"displayTimeUnit", "ms"}, {"traceEvents", ArrayOf(timings, event)}});
}

}  // namespace inlay::cli
