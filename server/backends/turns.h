// The order in which one model's requests are served, if they differ in size.
//
// Imagine that all shared the model equally. Each is served in the order in
// which it would then finish. So a small request passes large ones, equal ones
// go one after another, and none ends later than it would by sharing. This is
// Friedman and Henderson's Fair Sojourn Protocol.
#ifndef SERVER_BACKENDS_TURNS_H_
#define SERVER_BACKENDS_TURNS_H_

#include <mutex>
#include <set>

#include "absl/base/thread_annotations.h"

namespace inlay {

// Work may be in any unit. Thread-safe.
class Turns {
 public:
  // The turn of a request that has just come. The lowest goes first.
  double Take(double work);
  // Says that some request has had that much done.
  void Advance(double work);
  // For a request that has ended with work undone.
  void Withdraw(double turn);

 private:
  std::mutex mutex_;
  // What one that had always been sharing would have had done.
  double now_ ABSL_GUARDED_BY(mutex_) = 0;
  // Those that would still be sharing.
  std::set<double> turns_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_TURNS_H_
