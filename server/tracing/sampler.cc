#include "server/tracing/sampler.h"

#include "engine/tensor/status.h"

namespace inlay {

Sampling Sampler::Inherit(const Settings& own) const {
  return {.on = own.on.value_or(server_.on.value_or(initial_.on)),
          .ratio = own.ratio.value_or(server_.ratio.value_or(initial_.ratio)),
          .obeys_parent = initial_.obeys_parent,
          .count = own.count.value_or(server_.count.value_or(-1))};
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
