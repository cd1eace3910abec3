// What the server counts, as Prometheus metrics. docs/metrics.md lists them.
#ifndef SERVER_METRICS_H_
#define SERVER_METRICS_H_

#include <prometheus/collectable.h>
#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/repository.h"

namespace inlay {

// The stages of one request, in seconds.
struct RequestTimes {
  using Seconds = std::chrono::duration<double>;

  Seconds queue{};    // Waiting for a pool thread.
  Seconds compute{};  // Planning and running the model.
  Seconds total{};    // From its arrival until its outputs are ready.
};

// Thread-safe. Labels come only from loaded models and status codes, so clients
// cannot create series.
class Metrics : public prometheus::Collectable {
 public:
  // `repository` must outlive this.
  explicit Metrics(const Repository& repository);

  void RecordSuccess(const Model& model, const RequestTimes& times);

  // `model` is null if the request named none that exists.
  void RecordFailure(const Model* model, absl::StatusCode code);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  // Found once, because a look-up by labels allocates and takes a lock.
  struct ModelSeries {
    prometheus::Counter& successes;
    prometheus::Histogram& queue;
    prometheus::Histogram& compute;
    prometheus::Histogram& total;
  };

  prometheus::Counter& Requests(const std::string& model,
                                absl::StatusCode code);

  const Repository& repository_;
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  std::map<std::string, ModelSeries> series_;
};

}  // namespace inlay

#endif  // SERVER_METRICS_H_
