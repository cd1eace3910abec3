#include "server/model_queue.h"

#include "absl/strings/str_cat.h"

namespace inlay {

void ModelQueue::Place::Leave() {
  ModelQueue* queue = std::exchange(queue_, nullptr);
  if (queue == nullptr) return;
  const std::lock_guard lock(queue->mutex_);
  if (--queue->waiting_[level_] == 0) queue->waiting_.erase(level_);
}

absl::StatusOr<ModelQueue::Place> ModelQueue::Enter(
    const QueueRules& rules, const RequestParameters& request,
    bool may_set_timeout_by_default) {
  const bool valid = request.priority > 0 &&
                     (rules.levels == 0 || request.priority <= rules.levels);
  const uint64_t level = valid ? request.priority : rules.default_level;
  const auto special = rules.by_level.find(level);
  const LevelRules& own =
      special != rules.by_level.end() ? special->second : rules.usual;
  std::chrono::microseconds timeout = own.timeout;
  if (own.request_may_set_timeout.value_or(may_set_timeout_by_default) &&
      request.timeout.count() > 0 &&
      (timeout.count() == 0 || request.timeout < timeout)) {
    timeout = request.timeout;
  }
  {
    const std::lock_guard lock(mutex_);
    int64_t& waiting = waiting_[level];
    if (own.max_waiting > 0 && waiting >= own.max_waiting) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the queue is full: the model has ", waiting,
                       " requests waiting (max_queue_size)"));
    }
    ++waiting;
  }
  return Place(*this, level, timeout);
}

int64_t ModelQueue::waiting() const {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [level, count] : waiting_) total += count;
  return total;
}

}  // namespace inlay
