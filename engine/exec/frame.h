// What a command needs from the request that runs it.
#ifndef ENGINE_EXEC_FRAME_H_
#define ENGINE_EXEC_FRAME_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "engine/geometry/view.h"
#include "engine/system/thread_pool.h"
#include "engine/tensor/kv_cache.h"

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
  // With no pool, everything runs on the calling thread, and never pauses.
  Frame(absl::Span<std::byte* const> buffers, ThreadPool* pool,
        int64_t iteration = 0, Progress* progress = nullptr,
        const KvCache* kv_cache = nullptr)
      : buffers_(buffers),
        pool_(pool),
        iteration_(iteration),
        progress_(progress),
        kv_cache_(kv_cache) {}

  // Null if the command cannot pause.
  Progress* progress() const { return progress_; }
  // For dividing one part further.
  Frame WithoutPauses() const { return {buffers_, pool_, iteration_}; }

  // How many iterations the request's loops have begun.
  int64_t iteration() const { return iteration_; }
  const KvCache* kv_cache() const { return kv_cache_; }

  // Null for kNoBuffer.
  template <typename T = std::byte>
  T* data(BufferId buffer) const {
    return buffer == kNoBuffer ? nullptr
                               : reinterpret_cast<T*>(buffers_[buffer]);
  }

  // The first element of a float32 operand, or null if it is absent.
  const float* First(const Access& access) const {
    return access.buffer == kNoBuffer
               ? nullptr
               : data<float>(access.buffer) + access.view.offset();
  }

  int threads() const { return pool_ != nullptr ? pool_->threads() : 1; }

  // Calls work(begin, end) for parts that cover [0, count), on as many threads
  // as a job is worth that would take one core about `nanoseconds`. Parts tend
  // to end on multiples of `unit`.
  //
  // A command calls this or DivideInOrder once. A long job may pause, and all
  // that the command does besides is then done again when it goes on.
  void Divide(int64_t count, int64_t nanoseconds,
              absl::FunctionRef<void(int64_t, int64_t)> work,
              int64_t unit = 1) const {
    Share(threads(), count, nanoseconds, work, unit);
  }

  // The same, but one part at a time, and in order.
  void DivideInOrder(int64_t count, int64_t nanoseconds,
                     absl::FunctionRef<void(int64_t, int64_t)> work) const {
    Share(1, count, nanoseconds, work, 1);
  }

 private:
  void Share(int threads, int64_t count, int64_t nanoseconds,
             absl::FunctionRef<void(int64_t, int64_t)> work,
             int64_t unit) const;

  absl::Span<std::byte* const> buffers_;
  ThreadPool* pool_;
  int64_t iteration_;
  Progress* progress_;
  const KvCache* kv_cache_;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_FRAME_H_
