#include "server/backends/turns.h"

#include <cmath>

namespace inlay {

double Turns::Take(double work) {
  const std::lock_guard lock(mutex_);
  // Requests with one turn would share the model, and all hold memory at once.
  double turn = now_ + work;
  for (auto tie = turns_.find(turn); tie != turns_.end() && *tie == turn; ++tie)
    turn = std::nextafter(turn, INFINITY);
  return *turns_.insert(turn).first;
}

void Turns::Advance(double work) {
  const std::lock_guard lock(mutex_);
  while (!turns_.empty()) {
    const auto sharers = static_cast<double>(turns_.size());
    const double to_next = (*turns_.begin() - now_) * sharers;
    if (work < to_next) {
      now_ += work / sharers;
      return;
    }
    work -= to_next;
    now_ = turns_.extract(turns_.begin()).value();
  }
}

void Turns::Withdraw(double turn) {
  const std::lock_guard lock(mutex_);
  turns_.extract(turn);
}

}  // namespace inlay
