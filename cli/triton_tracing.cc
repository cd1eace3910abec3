// Triton's flags for tracing, as Inlay's options.
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/tracing/environment.h"
#include "server/tracing/sampler.h"

namespace inlay::cli {
namespace {

// Returns false if it has no effect.
absl::StatusOr<bool> ApplySetting(const std::string& name,
                                  const std::string& value,
                                  TraceOptions& options) {
  Sampler::Settings sampling;
  const bool asks_for_tensors = absl::EqualsIgnoreCase(value, "TENSORS");
  if (name == "level") {
    INLAY_RETURN_IF_ERROR(
        sampling.SetLevel(asks_for_tensors ? "TIMESTAMPS" : value));
  } else if (name == "rate") {
    INLAY_RETURN_IF_ERROR(sampling.SetRate(value));
  } else if (name == "count") {
    INLAY_RETURN_IF_ERROR(sampling.SetCount(value));
  } else if (name == "opentelemetry,url") {
    options.url = absl::StrContains(value, "://") ? value : "http://" + value;
    if (!IsHttpUrl(options.url)) return Invalid("expected an HTTP URL");
  } else if (name == "opentelemetry,resource") {
    const std::pair<std::string, std::string> attribute =
        absl::StrSplit(value, absl::MaxSplits('=', 1));
    options.resource[attribute.first] = attribute.second;
  } else if (name == "opentelemetry,bsp_max_queue_size") {
    INLAY_ASSIGN_OR_RETURN(options.queue_spans, ParseWholeNumber(value, 1));
  } else if (name == "opentelemetry,bsp_max_export_batch_size") {
    INLAY_ASSIGN_OR_RETURN(options.batch_spans, ParseWholeNumber(value, 1));
  } else if (name == "opentelemetry,bsp_schedule_delay") {
    INLAY_ASSIGN_OR_RETURN(const int32_t delay, ParseWholeNumber(value, 1));
    options.delay = std::chrono::milliseconds(delay);
  } else {
    return name == "mode" && absl::EqualsIgnoreCase(value, "opentelemetry");
  }
  options.sampling = sampling.Over(options.sampling);
  return !asks_for_tensors;
}

}  // namespace

absl::Status ApplyTraceConfig(absl::Span<const std::string> config,
                              TraceOptions& options,
                              std::vector<std::string>& skipped) {
  const auto is_mode = [](const std::string& setting) {
    return absl::EqualsIgnoreCase(setting, "mode=opentelemetry");
  };
  if (std::ranges::any_of(config, is_mode)) {  // Triton's defaults, then.
    options.sampling = {.on = false, .ratio = Sampling::RatioFor(1000)};
    options.resource.emplace("service.name", "triton-inference-server");
    if (options.url.empty()) options.url = TracesUrl(kDefaultCollector);
  }
  for (const std::string& setting : config) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const std::string flag = "--trace-config " + parts.first;
    // Triton's own mode writes a file, in a format of its own.
    const absl::StatusOr<bool> has_effect =
        options.url.empty() ? false
                            : ApplySetting(parts.first, parts.second, options);
    if (!has_effect.ok()) return Annotate(has_effect.status(), flag);
    if (!*has_effect) skipped.push_back(flag);
  }
  return absl::OkStatus();
}

}  // namespace inlay::cli
