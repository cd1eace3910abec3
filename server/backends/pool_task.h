// Work that is no graph's, done in its turn on the pool.
#ifndef SERVER_BACKENDS_POOL_TASK_H_
#define SERVER_BACKENDS_POOL_TASK_H_

#include <utility>
#include <vector>

#include "engine/session.h"
#include "server/backends/job_options.h"
#include "server/model/servable.h"

namespace inlay {

// Calls a function on the pool, or with an error if the invocation is stopped
// or late first. Deletes itself.
class PoolTask final : public Job {
 public:
  // `queue` is from Session::Empty.
  static void Post(const Session& queue, const Invocation& call,
                   Invocation::Resume then) {
    auto* task = new PoolTask(call, std::move(then));
    queue.Submit(*task, task->options_);
  }

 private:
  PoolTask(const Invocation& call, Invocation::Resume then)
      : options_(OptionsFor(call)), then_(std::move(then)) {}

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    return absl::Span<const NamedTensor>();
  }
  void End(absl::StatusOr<std::vector<Tensor>> outputs, int) override {
    Invocation::Resume then = std::move(then_);
    delete this;
    then(outputs.status());
  }

  const RunOptions options_;
  Invocation::Resume then_;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_POOL_TASK_H_
