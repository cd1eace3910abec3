#include "server/backends/places.h"

#include <utility>
#include <vector>

namespace inlay {

// A transport cancels a call when its deadline passes, too.
absl::Status StoppedInQueue(std::chrono::steady_clock::time_point deadline) {
  return std::chrono::steady_clock::now() >= deadline
             ? absl::DeadlineExceededError("the deadline passed in the queue")
             : absl::CancelledError("it was cancelled in the queue");
}

bool Places::TryTake(uint64_t priority) {
  const std::lock_guard lock(mutex_);
  return Take(priority, /*has_had_one=*/false);
}

bool Places::Take(uint64_t priority, bool has_had_one) {
  if (std::ssize(taken_) >= count_ &&
      (has_had_one || priority >= *taken_.begin()))
    return false;
  taken_.insert(priority);
  return true;
}

void Places::Await(uint64_t priority, const std::stop_token& stop, Then then,
                   bool has_had_one) {
  auto owner = std::make_unique<Waiter>(std::move(then), has_had_one);
  Waiter& waiter = *owner;
  waiter.on_stop.emplace(stop, [this, &waiter] { Withdraw(waiter); });
  std::unique_lock lock(mutex_);
  const bool has_place = Take(priority, has_had_one);
  if (!has_place && !stop.stop_requested()) {
    waiter.place = line_.emplace_hint(
        has_had_one ? line_.lower_bound(priority) : line_.end(), priority,
        std::move(owner));
    return;
  }
  lock.unlock();
  Tell(std::move(owner), has_place);
}

void Places::GiveBack(uint64_t priority, std::optional<int64_t> count) {
  std::vector<std::unique_ptr<Waiter>> admitted;
  {
    const std::lock_guard lock(mutex_);
    count_ = count.value_or(count_);
    taken_.extract(priority);
    while (!line_.empty() &&
           Take(line_.begin()->first, line_.begin()->second->has_had_one))
      admitted.push_back(Remove(*line_.begin()->second));
  }
  for (std::unique_ptr<Waiter>& waiter : admitted)
    Tell(std::move(waiter), /*has_place=*/true);
}

std::unique_ptr<Places::Waiter> Places::Remove(Waiter& waiter) {
  return std::move(
      line_.extract(std::exchange(waiter.place, std::nullopt).value())
          .mapped());
}

void Places::Withdraw(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  if (!waiter.place) return;
  std::unique_ptr<Waiter> owner = Remove(waiter);
  lock.unlock();
  Tell(std::move(owner), /*has_place=*/false);
}

void Places::Tell(std::unique_ptr<Waiter> waiter, bool has_place) {
  Then then = std::move(waiter->then);
  waiter.reset();
  then(has_place);
}

}  // namespace inlay
