// The one pool of threads. No other part of the engine speaks to oneTBB.
#ifndef ENGINE_EXEC_THREAD_POOL_H_
#define ENGINE_EXEC_THREAD_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"

namespace inlay {

// Thread-safe.
class ThreadPool {
 public:
  // With 0 threads, takes one for each CPU that the process may use.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  // Runs `task` on a pool thread, and returns at once.
  void Enqueue(std::function<void()> task);

  // Runs `work` as one of the pool's threads, waiting for a place if need be.
  void Join(absl::FunctionRef<void()> work);

  // Calls task(i) for each i below `count`, with denormals flushed, on the
  // calling thread and whichever others are free. Call it from Enqueue or Join.
  //
  // Each thread starts on its own contiguous share, so that successive commands
  // tend to find their rows in the same core's cache, and then helps the
  // others.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

 private:
  struct Arena;

  int threads_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_THREAD_POOL_H_
