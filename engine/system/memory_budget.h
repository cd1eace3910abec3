// One bound on the memory of all weights and all runs in progress.
#ifndef ENGINE_SYSTEM_MEMORY_BUDGET_H_
#define ENGINE_SYSTEM_MEMORY_BUDGET_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/buffer.h"
#include "inlay/tensor.h"

namespace inlay {

// Memory is charged before it is allocated. The budget also keeps the blocks
// that runs have finished with, so that a warm run allocates none; they are
// freed when a charge needs their room, or when they have lain unused.
//
// Weights must leave room for the largest recent run, so that loading one model
// does not fail the requests of another.
//
// Thread-safe. It must outlive its charges and blocks.
class MemoryBudget {
 public:
  enum class Use : uint8_t { kWeights, kRun };

  // A share of the budget, given back when this is destroyed. One thread uses
  // it at a time.
  class Charge {
   public:
    Charge(MemoryBudget& budget, Use use) : budget_(&budget), use_(use) {}
    Charge(Charge&& other) noexcept;
    ~Charge() { Subtract(bytes_); }

    // Fails with RESOURCE_EXHAUSTED, and changes nothing, if they do not fit.
    absl::Status Add(int64_t bytes);
    void Subtract(int64_t bytes);

    int64_t bytes() const { return bytes_; }

   private:
    MemoryBudget* budget_;
    Use use_;
    int64_t bytes_ = 0;
  };

  // Uninitialised memory on loan to a run.
  class Block {
   public:
    Block() = default;
    Block(Block&&) noexcept = default;
    Block& operator=(Block&& other) noexcept;
    ~Block();

    std::byte* data() const { return buffer_.data(); }

   private:
    friend class MemoryBudget;

    MemoryBudget* budget_ = nullptr;
    Buffer buffer_;
  };

  explicit MemoryBudget(int64_t limit);

  // Fails with RESOURCE_EXHAUSTED if `bytes` do not fit.
  absl::StatusOr<Block> Borrow(int64_t bytes);

  // An uninitialised tensor, which is charged until its last copy goes.
  absl::StatusOr<Tensor> BorrowTensor(DataType type, const Shape& shape);

  // Whether a run of `bytes` would fit if no other were in progress. If so, it
  // counts as a recent run.
  absl::Status CheckFitsAlone(int64_t bytes);

  void FreeIdleBlocks();

  // While the result lives, a charge or a loan that does not fit calls
  // `free_some` until it does, or that returns false. It must charge nothing.
  std::shared_ptr<void> OnPressure(std::function<bool()> free_some);

  int64_t limit() const { return limit_; }
  int64_t used() const;  // Idle blocks included.

 private:
  using Clock = std::chrono::steady_clock;

  struct Idle {
    Buffer buffer;
    Clock::time_point since;
  };

  // The caller holds the lock.
  absl::Status Admit(Use use, int64_t bytes);
  absl::Status Refusal(Use use, int64_t bytes, int64_t run_bytes) const;
  void Free(std::vector<Idle>::iterator idle);

  absl::StatusOr<Block> TryBorrow(int64_t bytes);
  // Whether it has freed something, to make room for `bytes`.
  bool Reclaim(int64_t bytes);
  void GiveBack(Buffer buffer);
  void AgeUntil(const std::stop_token& stop);

  const int64_t limit_;
  std::mutex reclaimers_mutex_;  // Taken before the other.
  std::list<std::function<bool()>> reclaimers_;
  mutable std::mutex mutex_;  // Guards the members below.
  int64_t weight_bytes_ = 0;
  int64_t run_bytes_ = 0;
  int64_t idle_bytes_ = 0;
  std::vector<Idle> idle_;           // Oldest first.
  int64_t largest_run_ = 0;          // In the last few seconds,
  int64_t largest_earlier_run_ = 0;  // and the few before.
  std::jthread ageing_;
};

}  // namespace inlay

#endif  // ENGINE_SYSTEM_MEMORY_BUDGET_H_
