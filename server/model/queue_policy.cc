#include "server/model/queue_policy.h"

#include "absl/strings/str_cat.h"

namespace inlay {

absl::Status QueueLevel::CheckWait(std::chrono::nanoseconds wait,
                                   absl::StatusCode code) const {
  if (timeout.count() == 0 || wait <= timeout) return absl::OkStatus();
  return {code, absl::StrCat("it waited in the queue past its timeout of ",
                             timeout.count(), " microseconds")};
}

QueueLevel QueuePolicy::LevelOf(const RequestParameters& request) const {
  const bool valid =
      request.priority > 0 && (levels == 0 || request.priority <= levels);
  const uint64_t priority = valid ? request.priority : default_level;
  const auto special = by_level.find(priority);
  const LevelPolicy& own = special != by_level.end() ? special->second : usual;
  std::chrono::microseconds timeout = own.timeout;
  if (own.request_may_set_timeout && request.timeout.count() > 0 &&
      (timeout.count() == 0 || request.timeout < timeout)) {
    timeout = request.timeout;
  }
  return {
      .priority = priority, .max_waiting = own.max_waiting, .timeout = timeout};
}

}  // namespace inlay
