#include "server/grpc/connection_timers.h"

#include <algorithm>
#include <random>

namespace inlay {
namespace {

// Within a tenth, so that clients that came together do not return together.
std::chrono::nanoseconds Jittered(std::chrono::nanoseconds age) {
  thread_local std::minstd_rand random(std::random_device{}());
  return age * std::uniform_int_distribution(90, 110)(random) / 100;
}

}  // namespace

ConnectionTimers::ConnectionTimers(const ConnectionTimes& times,
                                   Clock::time_point now)
    : times_(times), heard_(now) {
  if (times.age > 0)
    too_old_ = now + Jittered(std::chrono::milliseconds(times.age));
}

ConnectionTimers::Due ConnectionTimers::Check(Clock::time_point now,
                                              bool has_calls) {
  const std::chrono::milliseconds interval(times_.keepalive);
  const std::chrono::milliseconds patience(times_.keepalive_timeout);
  Due due{.leave = now >= too_old_, .next = now + interval};
  if (due.leave) too_old_ = Clock::time_point::max();
  if (pinged_ <= heard_) {
    if (now < heard_ + interval) {
      due.next = heard_ + interval;
    } else if (has_calls || times_.pings_without_calls) {
      due.ping = true;
      pinged_ = now;
    }
  }
  if (pinged_ > heard_) {
    due.close = now >= pinged_ + patience;
    due.next = std::min(due.next, pinged_ + patience);
  }
  due.next = std::min(due.next, too_old_);
  return due;
}

}  // namespace inlay
