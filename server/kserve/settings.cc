#include "server/kserve/settings.h"

#include <cmath>
#include <mutex>
#include <string>

#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"

namespace inlay::kserve {
namespace {

using inference::LogValue;
using inference::TraceValues;

absl::Status ApplyTraceSetting(const std::string& name,
                               const TraceValues& values,
                               Sampler::Settings& settings) {
  const std::string text = absl::StrJoin(values.value(), ",");
  const auto set = [&](auto& setting, auto parse) {
    setting.reset();
    return values.value().empty() ? absl::OkStatus() : (settings.*parse)(text);
  };
  if (name == "trace_level")
    return set(settings.on, &Sampler::Settings::SetLevel);
  if (name == "trace_rate")
    return set(settings.ratio, &Sampler::Settings::SetRate);
  if (name == "trace_count")
    return set(settings.count, &Sampler::Settings::SetCount);
  if (name == "log_frequency") return absl::OkStatus();  // It divides a file.
  if (name == "trace_file")
    return Unsupported("traces go to a collector (--otlp-endpoint)");
  return Invalid("expected trace_level, trace_rate or trace_count");
}

absl::Status ApplyLogSetting(const std::string& name, const LogValue& value,
                             LogFilter& filter) {
  if (value.parameter_choice_case() == LogValue::PARAMETER_CHOICE_NOT_SET)
    return absl::OkStatus();
  for (const auto& [known, flag] : {std::pair("log_info", &filter.info),
                                    std::pair("log_warning", &filter.warning),
                                    std::pair("log_error", &filter.error)}) {
    if (name != known) continue;
    if (!value.has_bool_param()) return Invalid("expected a boolean");
    *flag = value.bool_param();
    return absl::OkStatus();
  }
  if (name == "log_verbose_level") {
    if (!value.has_uint32_param()) return Invalid("expected a whole number");
    filter.requests = value.uint32_param() > 0;
    return absl::OkStatus();
  }
  if (name == "log_format") {  // As for the flag, both mean Inlay's own.
    if (value.string_param() == "default" || value.string_param() == "ISO8601")
      return absl::OkStatus();
    return Invalid("expected default or ISO8601");
  }
  if (name == "log_file") return Unsupported("the log is on standard error");
  return Invalid(
      "expected log_info, log_warning, log_error, log_verbose_level or "
      "log_format");
}

// So that a log that falls silent shows why.
void LogFilterChange(const LogFilter& filter) {
  const auto word = [](bool on) { return on ? "on" : "off"; };
  LogUnfiltered(LogLevel::kInfo, "a client has changed what is logged",
                {{"info", word(filter.info)},
                 {"warning", word(filter.warning)},
                 {"error", word(filter.error)},
                 {"requests", word(filter.requests)}});
}

}  // namespace

absl::StatusOr<inference::TraceSettingResponse> TraceSetting(
    Service& service, const inference::TraceSettingRequest& request) {
  const std::string& model = request.model_name();
  if (!model.empty())
    INLAY_RETURN_IF_ERROR(service.repository().Find(model, "").status());
  Tracer& tracer = service.tracer();
  INLAY_RETURN_IF_ERROR(
      tracer.sampler.Change(model, [&](Sampler::Settings& settings) {
        for (const auto& [name, values] : request.settings()) {
          const absl::Status status = ApplyTraceSetting(name, values, settings);
          if (!status.ok()) return Annotate(status, "setting " + Quote(name));
        }
        if (tracer.exporter || settings.on != true) return absl::OkStatus();
        return Invalid(
            "the server has no collector for traces; start it with "
            "--otlp-endpoint");
      }));
  const Sampling sampling = tracer.sampler.SamplingOf(model);
  inference::TraceSettingResponse response;
  auto& settings = *response.mutable_settings();
  settings["trace_level"].add_value(sampling.on ? "TIMESTAMPS" : "OFF");
  settings["trace_rate"].add_value(
      absl::StrCat(sampling.ratio > 0 ? std::llround(1 / sampling.ratio) : 0));
  settings["trace_count"].add_value(absl::StrCat(sampling.count));
  settings["trace_mode"].add_value("opentelemetry");
  return response;
}

absl::StatusOr<inference::LogSettingsResponse> LogSettings(
    Service& /*service*/, const inference::LogSettingsRequest& request) {
  static std::mutex mutex;  // So that no call undoes another's change.
  const std::lock_guard lock(mutex);
  LogFilter filter = GetLogFilter();
  for (const auto& [name, value] : request.settings()) {
    const absl::Status status = ApplyLogSetting(name, value, filter);
    if (!status.ok()) return Annotate(status, "setting " + Quote(name));
  }
  if (filter != GetLogFilter()) LogFilterChange(filter);
  SetLogFilter(filter);
  inference::LogSettingsResponse response;
  auto& settings = *response.mutable_settings();
  settings["log_file"].set_string_param("");
  settings["log_info"].set_bool_param(filter.info);
  settings["log_warning"].set_bool_param(filter.warning);
  settings["log_error"].set_bool_param(filter.error);
  settings["log_verbose_level"].set_uint32_param(filter.requests ? 1 : 0);
  settings["log_format"].set_string_param("default");
  return response;
}

}  // namespace inlay::kserve
