// Bounds how many of a servable's requests are under way. The others wait, by
// priority and then in order.
#ifndef SERVER_BACKENDS_PLACES_H_
#define SERVER_BACKENDS_PLACES_H_
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"

namespace inlay {

// Thread-safe.
class Places {
 public:
  // Told whether it has a place, or was stopped first.
  using Then = absl::AnyInvocable<void(bool)>;

  explicit Places(int64_t count) : count_(count) {}

  bool TryTake();
  // `then` is called once, on any thread, and perhaps before this returns.
  void Await(uint64_t priority, const std::stop_token& stop, Then then);
  // There are then `count` in all.
  void GiveBack(int64_t count);

 private:
  struct Waiter;
  using Line = std::multimap<uint64_t, std::unique_ptr<Waiter>>;

  struct Waiter {
    Then then;
    std::optional<Line::iterator> place;  // Guarded by the lock.
    // Last, so that destroying it first waits for a call of it to return.
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
  };

  std::unique_ptr<Waiter> Remove(Waiter& waiter);  // Needs the lock.
  void Withdraw(Waiter& waiter);
  static void Tell(std::unique_ptr<Waiter> waiter, bool has_place);

  std::mutex mutex_;
  int64_t count_ ABSL_GUARDED_BY(mutex_);
  int64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  Line line_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_PLACES_H_
