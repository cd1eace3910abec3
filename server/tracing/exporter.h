// Posts traces to a collector, by OTLP over HTTP.
#ifndef SERVER_TRACING_EXPORTER_H_
#define SERVER_TRACING_EXPORTER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/base/trace_options.h"
#include "server/tracing/otlp.h"

namespace inlay {

// Only its own thread waits for the collector. It holds one batch, and a queue
// beyond which traces are dropped. Thread-safe.
class Exporter {
 public:
  explicit Exporter(TraceOptions options);

  // Encodes it at once, which costs less than handing its many small
  // allocations to another thread.
  void Add(const Trace& trace);

  // Gives what is unsent half a second to go. Later traces are not sent.
  void Stop();

  int64_t dropped_spans() const { return dropped_spans_; }

 private:
  struct Batch {
    std::string encoded;
    int64_t spans = 0;
  };

  bool HasWholeBatch() const;  // Needs the lock.
  void Work(const std::stop_token& stop);
  // Waits until one is due. Once it is stopped, an empty one is the last.
  Batch NextBatch(const std::stop_token& stop);
  void Account(int64_t spans, const absl::StatusOr<Rejection>& result);

  const TraceOptions options_;
  std::atomic<int64_t> dropped_spans_ = 0;
  // Only its thread uses these two.
  bool is_failing_ = false;
  std::optional<std::string> last_objection_;
  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::deque<Batch> queue_ ABSL_GUARDED_BY(mutex_);
  // With those that are being encoded.
  int64_t queued_spans_ ABSL_GUARDED_BY(mutex_) = 0;
  std::jthread thread_;  // Last, so that it stops first.
};

}  // namespace inlay

#endif  // SERVER_TRACING_EXPORTER_H_
