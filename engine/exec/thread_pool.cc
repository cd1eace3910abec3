#include "engine/exec/thread_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "engine/kernels/target.h"
#include "engine/tensor/buffer.h"

namespace inlay {
namespace {

// Work that is not yet claimed, on a cache line of their own.
struct alignas(kAlignment) Share {
  int64_t next;
  int64_t end;
};
// More threads than this take shares in common.
constexpr int kMaxShares = 64;

// The pool whose enqueued task this thread is running, if any.
thread_local const ThreadPool* serving = nullptr;

}  // namespace

// oneTBB counts one calling thread towards its limit. Enqueued tasks have no
// caller to help, so their arena fills every place with a worker. A caller that
// took one of those places would put a worker to sleep and wake it on every
// run, at about 20 us a time, so callers have an arena that keeps a place for
// them. Both draw on the same workers, and a program normally uses only one.
struct ThreadPool::Arena {
  explicit Arena(int threads)
      : limit(tbb::global_control::max_allowed_parallelism,
              std::max(threads, tbb::info::default_concurrency()) + 1),
        for_tasks(threads, /*reserved_for_masters=*/0),
        for_callers(threads, /*reserved_for_masters=*/1) {}

  tbb::global_control limit;
  tbb::task_arena for_tasks;
  tbb::task_arena for_callers;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads > 0 ? threads : tbb::info::default_concurrency()),
      arena_(std::make_unique<Arena>(threads_)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Enqueue(std::function<void()> task) {
  arena_->for_tasks.enqueue([this, task = std::move(task)] {
    const ThreadPool* outer = std::exchange(serving, this);
    task();
    serving = outer;
  });
}

void ThreadPool::Join(absl::FunctionRef<void()> work) {
  if (serving == this) return work();
  arena_->for_callers.execute(work);
}

void ThreadPool::ParallelFor(int64_t count, Grain grain,
                             absl::FunctionRef<void(int64_t, int64_t)> work) {
  const int share_count = std::min(grain.workers, kMaxShares);
  std::array<Share, kMaxShares> shares;
  for (int i = 0; i < share_count; ++i) {
    shares[i] = {count * i / share_count, count * (i + 1) / share_count};
  }
  const auto claim_all = [&](int worker) {
    const FlushDenormals flush;
    for (int i = 0; i < share_count; ++i) {
      Share& share = shares[(worker + i) % share_count];
      const std::atomic_ref next(share.next);
      for (int64_t begin = next.load(); begin < share.end;
           begin = next.load()) {
        const int64_t half = (share.end - begin) / 2;
        int64_t end = half < grain.least ? share.end : begin + half;
        if (end < share.end && half >= grain.unit) end -= end % grain.unit;
        if (next.compare_exchange_weak(begin, end)) work(begin, end);
      }
    }
  };
  // Without isolation, this thread could start another request while it waits.
  tbb::this_task_arena::isolate([&] {
    tbb::parallel_for(0, grain.workers, claim_all, tbb::static_partitioner());
  });
}

}  // namespace inlay
