// Bounds how many of a servable's requests are under way. The others wait, by
// priority and then in order. One that is more urgent than all of those under
// way does not wait.
#ifndef SERVER_BACKENDS_PLACES_H_
#define SERVER_BACKENDS_PLACES_H_
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"

namespace inlay {

// The error for one that was stopped while it waited.
absl::Status StoppedInQueue(std::chrono::steady_clock::time_point deadline);

// Thread-safe.
class Places {
 public:
  // Told whether it has a place, or was stopped first.
  using Then = absl::AnyInvocable<void(bool)>;

  // `count` is never under one.
  explicit Places(int64_t count) : count_(count) {}

  bool TryTake(uint64_t priority);
  // `then` is called once, on any thread, and perhaps before this returns.
  // One that `has_had_one` goes before its equals, but waits for a free place.
  void Await(uint64_t priority, const std::stop_token& stop, Then then,
             bool has_had_one = false);
  // There are then `count` in all, if it is given.
  void GiveBack(uint64_t priority, std::optional<int64_t> count);

 private:
  struct Waiter;
  using Line = std::multimap<uint64_t, std::unique_ptr<Waiter>>;

  struct Waiter {
    Then then;
    bool has_had_one;
    std::optional<Line::iterator> place;  // Guarded by the lock.
    // Last, so that destroying it first waits for a call of it to return.
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
  };

  // These two need the lock.
  bool Take(uint64_t priority, bool has_had_one);
  std::unique_ptr<Waiter> Remove(Waiter& waiter);

  void Withdraw(Waiter& waiter);
  static void Tell(std::unique_ptr<Waiter> waiter, bool has_place);

  std::mutex mutex_;
  int64_t count_ ABSL_GUARDED_BY(mutex_);
  std::multiset<uint64_t> taken_ ABSL_GUARDED_BY(mutex_);  // Priorities.
  Line line_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_PLACES_H_
