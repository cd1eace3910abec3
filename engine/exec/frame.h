// What a command needs from the request that runs it.
#ifndef ENGINE_EXEC_FRAME_H_
#define ENGINE_EXEC_FRAME_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "engine/exec/thread_pool.h"
#include "engine/geometry/view.h"

namespace inlay {

// Commands name memory by number, so that one plan serves many requests at
// once.
using BufferId = int;
inline constexpr BufferId kNoBuffer = -1;

struct Access {
  BufferId buffer = kNoBuffer;
  View view;
};

class Frame {
 public:
  // With no pool, everything runs on the calling thread.
  Frame(absl::Span<std::byte* const> buffers, ThreadPool* pool)
      : buffers_(buffers), pool_(pool) {}

  // Null for kNoBuffer.
  template <typename T = std::byte>
  T* data(BufferId buffer) const {
    return buffer == kNoBuffer ? nullptr
                               : reinterpret_cast<T*>(buffers_[buffer]);
  }

  int threads() const { return pool_ != nullptr ? pool_->threads() : 1; }

  // How many tasks a job is worth that takes one core about `nanoseconds`.
  int64_t TasksFor(int64_t nanoseconds) const {
    // Waking another core and fetching its operands costs about this much.
    constexpr int64_t kTaskNanoseconds = 2000;
    // Spare tasks let a thread that is ahead help one that is behind.
    constexpr int64_t kTasksPerThread = 8;
    const int64_t worth = nanoseconds / kTaskNanoseconds;
    if (threads() == 1 || worth < 2) return 1;
    if (worth < threads()) return worth;
    return std::min(worth / threads(), kTasksPerThread) * threads();
  }

  // Calls work(begin, end) for at most `tasks` even parts of [0, count).
  void Divide(int64_t count, int64_t tasks,
              absl::FunctionRef<void(int64_t, int64_t)> work) const {
    tasks = std::min(tasks, count);
    if (tasks <= 1 || threads() == 1) return work(0, count);
    const auto start = [=](int64_t task) {
      return count / tasks * task + count % tasks * task / tasks;
    };
    pool_->ParallelFor(
        tasks, [&](int64_t task) { work(start(task), start(task + 1)); });
  }

 private:
  absl::Span<std::byte* const> buffers_;
  ThreadPool* pool_;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_FRAME_H_
