// Chooses the requests that are traced.
#ifndef SERVER_TRACING_SAMPLER_H_
#define SERVER_TRACING_SAMPLER_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/base/trace_options.h"
#include "server/tracing/caller.h"

namespace inlay {

// A model's settings outrank the server's, which go by the empty name, and
// those outrank the ones that it started with. Thread-safe.
class Sampler {
 public:
  // Each is as in Sampling, or else is inherited.
  struct Settings {
    // These take the text of Triton's settings. The rate is one in so many.
    absl::Status SetLevel(absl::string_view text);
    absl::Status SetRate(absl::string_view text);
    absl::Status SetCount(absl::string_view text);

    Sampling Over(Sampling inherited) const;

    std::optional<bool> on;
    std::optional<double> ratio;
    std::optional<int64_t> count;
  };

  explicit Sampler(Sampling initial);

  // `trace` has a span if it comes from the caller.
  bool Chooses(const std::string& model, const TraceParent& trace);

  Sampling SamplingOf(const std::string& model) const;

  // If `change` fails, nothing changes. `model` must be one of the server's.
  absl::Status Change(const std::string& model,
                      absl::FunctionRef<absl::Status(Settings&)> change);

 private:
  Sampling Inherit(const Settings& own) const;  // Needs the lock.

  Sampling initial_;
  mutable std::mutex mutex_;
  Settings server_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Settings> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_TRACING_SAMPLER_H_
