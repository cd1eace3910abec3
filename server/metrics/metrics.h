// What the server counts, as Prometheus metrics. docs/metrics.md lists them.
#ifndef SERVER_METRICS_METRICS_H_
#define SERVER_METRICS_METRICS_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "server/admission/admission.h"
#include "server/admission/sequences.h"
#include "server/admission/transfer_budget.h"
#include "server/base/connection_counts.h"
#include "server/base/live_credentials.h"
#include "server/base/runtime.h"
#include "server/repository/repository.h"
#include "server/tracing/request_record.h"

namespace inlay {

// Why a request was turned away, though nothing may have been wrong with it.
enum class Refusal : uint8_t {
  kQueueFull,
  kDeadline,
  kMemory,
  kStopping,
  // These come before the request is read, and so have no model.
  kMessageSize,
  kTransfers,
  kCalls,
  kToken
};

enum class Port : uint8_t { kHttp, kGrpc, kMetrics };

// Thread-safe. Labels come only from the folder of models and from fixed lists,
// so clients cannot create series. A model's series go when it leaves the
// index.
class Metrics {
 public:
  // They must outlive this.
  struct Sources {
    const Runtime& runtime;
    const Repository& repository;
    const Admission& admission;
    const TransferBudget& transfers;
    const Sequences& sequences;
    const LiveCredentials& credentials;
    const Tracer& tracer;
  };

  Metrics(Sources sources, bool with_tritons)
      : sources_(sources), with_tritons_(with_tritons) {}

  ConnectionCounts& connections(Port port) {
    return connections_[static_cast<size_t>(port)];
  }

  // It had `items` in its own batch, and ran in a company of `batch_size`.
  void RecordSuccess(const Model& model, const RequestTimes& times,
                     int64_t items, int batch_size);
  void RecordFailure(const Model& model, const absl::Status& error,
                     RequestTimes::Time time);

  void RecordInputs(const Model& model, absl::Span<const NamedTensor> inputs);
  void RecordUsage(const Model& model, const Usage& usage);

  // `model` is empty if the request named none that is served.
  void RecordFailure(const std::string& model, absl::StatusCode code);
  void RecordRefusal(const std::string& model, Refusal reason);

  // In Prometheus's text format.
  std::string Text() const;

 private:
  struct Traffic;

  std::shared_ptr<Traffic> TrafficOf(const std::string& model) const;

  const Sources sources_;
  const bool with_tritons_;
  std::array<ConnectionCounts, 3> connections_;

  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<Traffic>> traffic_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_METRICS_METRICS_H_
