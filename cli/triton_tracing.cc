// Triton's flags for tracing, as Inlay's options.
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/tracing/environment.h"

namespace inlay::cli {
namespace {

absl::StatusOr<int32_t> WholeNumber(const std::string& text, int32_t least) {
  int32_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least) return number;
  return Invalid("expected a whole number of at least ", least, ", got ",
                 Quote(text));
}

// Returns false if it has no effect.
absl::StatusOr<bool> ApplySetting(const std::string& name,
                                  const std::string& value,
                                  TraceOptions& options) {
  if (name == "level") {
    const std::string level = absl::AsciiStrToUpper(value);
    options.sampling.on = level != "OFF" && level != "FALSE";
    return level != "TENSORS";
  }
  if (name == "rate") {
    INLAY_ASSIGN_OR_RETURN(const int32_t rate, WholeNumber(value, 0));
    options.sampling.ratio = Sampling::RatioFor(rate);
  } else if (name == "count") {
    INLAY_ASSIGN_OR_RETURN(options.sampling.count, WholeNumber(value, -1));
  } else if (name == "opentelemetry,url") {
    options.url = absl::StrContains(value, "://") ? value : "http://" + value;
    if (!IsHttpUrl(options.url)) return Invalid("expected an HTTP URL");
  } else if (name == "opentelemetry,resource") {
    const std::pair<std::string, std::string> attribute =
        absl::StrSplit(value, absl::MaxSplits('=', 1));
    options.resource[attribute.first] = attribute.second;
  } else if (name == "opentelemetry,bsp_max_queue_size") {
    INLAY_ASSIGN_OR_RETURN(options.queue_spans, WholeNumber(value, 1));
  } else if (name == "opentelemetry,bsp_max_export_batch_size") {
    INLAY_ASSIGN_OR_RETURN(options.batch_spans, WholeNumber(value, 1));
  } else if (name == "opentelemetry,bsp_schedule_delay") {
    INLAY_ASSIGN_OR_RETURN(const int32_t delay, WholeNumber(value, 1));
    options.delay = std::chrono::milliseconds(delay);
  } else {
    return name == "mode" && absl::EqualsIgnoreCase(value, "opentelemetry");
  }
  return true;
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
