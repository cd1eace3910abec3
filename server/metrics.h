// What the server counts, as Prometheus metrics. docs/metrics.md lists them.
#ifndef SERVER_METRICS_H_
#define SERVER_METRICS_H_

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/session.h"
#include "server/admission.h"
#include "server/repository.h"
#include "server/sequences.h"

namespace inlay {

// Why a request was turned away, though nothing may have been wrong with it.
enum class Refusal : uint8_t {
  kQueueFull,
  kDeadline,
  kMemory,
  kStopping,
  // These come before the request is read, and so have no model.
  kMessageSize,
  kToken
};

// Thread-safe. Labels come only from the folder of models and from fixed lists,
// so clients cannot create series. A model's series go when it leaves the
// index.
class Metrics : public prometheus::Collectable {
 public:
  // The arguments must outlive this.
  Metrics(const Runtime& runtime, const Repository& repository,
          const Admission& admission, const Sequences& sequences,
          bool with_tritons)
      : runtime_(runtime),
        repository_(repository),
        admission_(admission),
        sequences_(sequences),
        with_tritons_(with_tritons) {}

  // It had `items` in its own batch, and ran in a company of `batch_size`.
  void RecordSuccess(const Model& model, const RequestTimes& times,
                     int64_t items, int batch_size);
  void RecordFailure(const Model& model, const absl::Status& error,
                     RequestTimes::Time time);

  // `model` is empty if the request named none that is served.
  void RecordFailure(const std::string& model, absl::StatusCode code);
  void RecordRefusal(const std::string& model, Refusal reason);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  struct Traffic;

  std::shared_ptr<Traffic> TrafficOf(const std::string& model) const;

  const Runtime& runtime_;
  const Repository& repository_;
  const Admission& admission_;
  const Sequences& sequences_;
  const bool with_tritons_;

  mutable std::mutex mutex_;  // Guards the member below.
  mutable std::map<std::string, std::shared_ptr<Traffic>> traffic_;
};

}  // namespace inlay

#endif  // SERVER_METRICS_H_
