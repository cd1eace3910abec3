// One version's rules for waiting: priorities, timeouts and lengths.
#ifndef SERVER_MODEL_QUEUE_POLICY_H_
#define SERVER_MODEL_QUEUE_POLICY_H_

#include <chrono>
#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "server/model/parameters.h"

namespace inlay {

// What applies to one request while it waits.
struct QueueLevel {
  // Fails with `code` if that is past its timeout.
  absl::Status CheckWait(std::chrono::nanoseconds wait,
                         absl::StatusCode code) const;

  uint64_t priority = UINT64_MAX;  // The lowest goes first.
  int64_t max_waiting = 0;         // At that priority. 0 is no limit, in both.
  std::chrono::microseconds timeout{};
};

struct LevelPolicy {
  int64_t max_waiting = 0;  // 0 is no limit, in both.
  std::chrono::microseconds timeout{};
  bool request_may_set_timeout = true;  // Only to a shorter one.
};

struct QueuePolicy {
  QueueLevel LevelOf(const RequestParameters& request) const;

  // A priority past this is the default one; 0 is no limit.
  uint64_t levels = 0;
  uint64_t default_level = UINT64_MAX;
  LevelPolicy usual;
  std::map<uint64_t, LevelPolicy> by_level;
};

}  // namespace inlay

#endif  // SERVER_MODEL_QUEUE_POLICY_H_
