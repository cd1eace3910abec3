// The connection to a collector of traces.
#ifndef SERVER_TRACING_COLLECTOR_H_
#define SERVER_TRACING_COLLECTOR_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/http_client.h"
#include "server/base/trace_options.h"
#include "server/tracing/otlp.h"

namespace inlay {

// One thread uses it, which must have blocked SIGPIPE.
class Collector {
 public:
  // After `stop`, posts have half a second more.
  Collector(const TraceOptions& options, std::stop_token stop);

  // Posts a batch, and tries again where OTLP allows that.
  absl::StatusOr<Rejection> Deliver(const std::string& body);

 private:
  using Clock = std::chrono::steady_clock;

  // Fails with UNAVAILABLE if it may be tried again.
  absl::StatusOr<Rejection> Post(const std::string& body);
  // What the last reply asked for, or zero.
  std::chrono::seconds retry_after() const;
  bool IsOutOfTime() const { return Clock::now() > end_.load(); }

  HttpClient client_;
  std::string reply_;
  const std::stop_token stop_;
  std::atomic<Clock::time_point> end_ = Clock::time_point::max();
  const std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace inlay

#endif  // SERVER_TRACING_COLLECTOR_H_
