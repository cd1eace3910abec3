// Sends requests at a fixed concurrency or a fixed rate, and times the answers.
#ifndef CLI_LOAD_GENERATOR_H_
#define CLI_LOAD_GENERATOR_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/measurement.h"

namespace inlay::cli {

struct Load {
  // The most requests that may be unanswered. With no rate, there are always
  // this many.
  int64_t concurrency = 1;
  double rate = 0;  // Requests a second, evenly spaced; or 0.
  double seconds = 0;
  // If it becomes true, the measurement ends within a second.
  const std::atomic<bool>* interrupted = nullptr;
};

// The requests that ended with one status code.
struct Outcome {
  int64_t count = 0;
  std::string message;  // The first one's.
};

struct LoadResult {
  double seconds = 0;
  double requests_per_second = 0;  // That succeeded.
  // Of those that were due in the measured time and succeeded, however late.
  std::optional<Latencies> latencies;
  std::map<absl::StatusCode, Outcome> outcomes;  // The warm-up's included.
  int64_t unsent = 0;  // They were due while the concurrency was at its limit.
};

// Begins request `number`. Unless that fails, it must arrange for `done` to be
// called once, on another thread.
using Sender = std::function<absl::Status(
    int64_t number, std::function<void(const absl::Status&)> done)>;

// Warms up, measures, and waits for every answer. `report` gets each second's
// own result, on the calling thread.
//
// At a fixed rate, latency counts from when a request was due, so a stall shows
// in every request that it held up.
absl::StatusOr<LoadResult> GenerateLoad(
    const Load& load, const Sender& send,
    const std::function<void(const LoadResult&)>& report);

}  // namespace inlay::cli

#endif  // CLI_LOAD_GENERATOR_H_
