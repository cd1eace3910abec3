// One version's rules for waiting: priorities, timeouts and lengths.
#ifndef SERVER_MODEL_QUEUE_H_
#define SERVER_MODEL_QUEUE_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "server/parameters.h"

namespace inlay {

struct LevelRules {
  int64_t max_waiting = 0;  // 0 is no limit, in both.
  std::chrono::microseconds timeout{};
  // Whether a request may shorten that. None leaves it to the server.
  std::optional<bool> request_may_set_timeout;
};

struct QueueRules {
  uint64_t levels =
      0;  // A priority past this is the default one; 0 is no limit.
  uint64_t default_level = UINT64_MAX;
  LevelRules usual;
  std::map<uint64_t, LevelRules> by_level;
};

// Counts the requests that wait; the engine orders them. Thread-safe.
class ModelQueue {
 public:
  // Counts as waiting until it leaves, or is destroyed.
  class Place {
   public:
    Place(Place&& other) noexcept
        : queue_(std::exchange(other.queue_, nullptr)),
          level_(other.level_),
          timeout_(other.timeout_) {}
    ~Place() { Leave(); }

    void Leave();

    uint64_t level() const { return level_; }
    std::chrono::microseconds timeout() const { return timeout_; }  // Or 0.

   private:
    friend class ModelQueue;

    Place(ModelQueue& queue, uint64_t level, std::chrono::microseconds timeout)
        : queue_(&queue), level_(level), timeout_(timeout) {}

    ModelQueue* queue_;
    uint64_t level_;
    std::chrono::microseconds timeout_;
  };

  // Fails with RESOURCE_EXHAUSTED if the request's level is full.
  absl::StatusOr<Place> Enter(const QueueRules& rules,
                              const RequestParameters& request,
                              bool may_set_timeout_by_default);

  int64_t waiting() const;

 private:
  mutable std::mutex mutex_;             // Guards the member below.
  std::map<uint64_t, int64_t> waiting_;  // Only of levels that have some.
};

}  // namespace inlay

#endif  // SERVER_MODEL_QUEUE_H_
