#include "server/tracing/sampler.h"

#include <utility>

#include "absl/strings/match.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"

namespace inlay {

absl::Status Sampler::Settings::SetLevel(absl::string_view text) {
  const bool is_off = absl::EqualsIgnoreCase(text, "OFF");
  if (!is_off && !absl::EqualsIgnoreCase(text, "TIMESTAMPS"))
    return Invalid(
        "expected OFF or TIMESTAMPS; no tensor ever goes into a trace");
  on = !is_off;
  return absl::OkStatus();
}

absl::Status Sampler::Settings::SetRate(absl::string_view text) {
  INLAY_ASSIGN_OR_RETURN(const int32_t rate, ParseWholeNumber(text, 0));
  ratio = Sampling::RatioFor(rate);
  return absl::OkStatus();
}

absl::Status Sampler::Settings::SetCount(absl::string_view text) {
  INLAY_ASSIGN_OR_RETURN(count, ParseWholeNumber(text, -1));
  return absl::OkStatus();
}

Sampling Sampler::Settings::Over(Sampling inherited) const {
  return {.on = on.value_or(inherited.on),
          .ratio = ratio.value_or(inherited.ratio),
          .obeys_parent = inherited.obeys_parent,
          .count = count.value_or(inherited.count)};
}

Sampler::Sampler(Sampling initial) : initial_(initial) {
  server_.count = std::exchange(initial_.count, -1);  // Only that one falls.
}

Sampling Sampler::Inherit(const Settings& own) const {
  return own.Over(server_.Over(initial_));
}

bool Sampler::Chooses(const std::string& model, const TraceParent& trace) {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(model);
  Settings& own = found != models_.end() ? found->second : server_;
  const Sampling sampling = Inherit(own);
  if (!sampling.on) return false;
  if (trace.span != 0 && sampling.obeys_parent) return trace.sampled;
  // W3C makes an id's last 56 bits random. Comparing them as OpenTelemetry
  // specifies, every service with this ratio chooses the same traces.
  constexpr uint64_t kValues = uint64_t{1} << 56;
  const auto chosen = static_cast<uint64_t>(sampling.ratio * kValues);
  if (sampling.count == 0 || trace.trace_low % kValues < kValues - chosen)
    return false;
  if (sampling.count > 0)
    (own.count ? own : server_).count = sampling.count - 1;
  return true;
}

Sampling Sampler::SamplingOf(const std::string& model) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(model);
  return Inherit(found != models_.end() ? found->second : server_);
}

absl::Status Sampler::Change(
    const std::string& model,
    absl::FunctionRef<absl::Status(Settings&)> change) {
  const std::lock_guard lock(mutex_);
  Settings& kept = model.empty() ? server_ : models_[model];
  Settings changed = kept;
  INLAY_RETURN_IF_ERROR(change(changed));
  kept = changed;
  return absl::OkStatus();
}

}  // namespace inlay
