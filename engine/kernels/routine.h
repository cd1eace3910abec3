// A plain function, for operators too rare to have a kernel.
#ifndef ENGINE_KERNELS_ROUTINE_H_
#define ENGINE_KERNELS_ROUTINE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/tensor/kv_cache.h"

namespace inlay {

// The dense tensors of one call of a routine, and the threads that it may use.
// An empty tensor's pointer is null.
class Buffers {
 public:
  size_t input_count() const { return inputs_.size(); }
  template <typename T = std::byte>
  const T* in(size_t i) const {
    return static_cast<const T*>(inputs_[i]);
  }
  template <typename T = std::byte>
  T* out(size_t i = 0) const {
    return static_cast<T*>(outputs_[i]);
  }

  // Calls visit(i) for each i below `count`, on as many threads as it is worth
  // if each call takes about `cost` scalar operations.
  //
  // A routine calls this or InOrder at most once. Either may pause, and the
  // routine is then run again from its start, with the calls that were made
  // left out.
  virtual void ForEach(int64_t count, int64_t cost,
                       absl::FunctionRef<void(int64_t)> visit) const = 0;
  // Calls work(begin, end) for parts of the range, in order, up to the first
  // that fails.
  virtual absl::Status InOrder(
      int64_t count, int64_t cost,
      absl::FunctionRef<absl::Status(int64_t, int64_t)> work) const = 0;
  // Like ForEach, but within one part of InOrder, and with no pause.
  virtual void ForEachInPart(int64_t count, int64_t cost,
                             absl::FunctionRef<void(int64_t)> visit) const = 0;

  virtual int threads() const = 0;
  // How many iterations the request's loops have begun.
  virtual int64_t iteration() const = 0;
  // The request's, or null.
  virtual const KvCache* kv_cache() const = 0;

  // The one object that the routine keeps while it is paused. The first call
  // makes it from `arguments`.
  template <typename T, typename... Arguments>
  T& Keep(Arguments&&... arguments) const {
    if (!kept_)
      kept_ = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    return *static_cast<T*>(kept_.get());
  }

 protected:
  Buffers(absl::Span<const void* const> inputs, absl::Span<void* const> outputs,
          std::shared_ptr<void>& kept)
      : inputs_(inputs), outputs_(outputs), kept_(kept) {}
  ~Buffers() = default;

 private:
  absl::Span<const void* const> inputs_;
  absl::Span<void* const> outputs_;
  std::shared_ptr<void>& kept_;
};

// It knows its tensors' sizes itself.
struct Routine {
  const char* name;
  std::function<absl::Status(const Buffers&)> run;  // Thread-safe.
  bool only_moves = false;  // Whether reports count it as a copy.
  // Whether its shapes bound its time, so that a brief run promises others.
  bool is_steady = false;

  // For one whose first output has a row for each row of its first input, and
  // whose second input is a weight. Requests can then be computed together.
  struct ByRows {
    int64_t rows = 0;
    int64_t input_bytes = 0;  // Of a row.
    int64_t output_bytes = 0;
    // Takes up to about a hundred rows, on this thread and with no pause.
    std::function<void(const std::byte* weight, const void* in, void* out,
                       int64_t rows)>
        run;
  };
  ByRows by_rows = {};
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_ROUTINE_H_
