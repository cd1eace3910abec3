#include "engine/system/memory_budget.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <string>
#include <utility>

#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// A run takes no block that is more than this many times what it needs, unless
// the block is small. A rare large request's block thus goes unused, and is
// freed after a while. Nor may the excess be over this share of the limit, or
// it would take the room that the run needs for the rest.
constexpr int64_t kMostSlack = 16;
constexpr int64_t kSmallBlockBytes = 1 << 20;
// Idle blocks last for one to two of these.
constexpr std::chrono::seconds kAgeingPeriod{2};
// The size of a run lasts for one to two times this many.
constexpr int kPeriodsPerRun = 3;

}  // namespace

MemoryBudget::Charge::Charge(Charge&& other) noexcept
    : budget_(other.budget_),
      use_(other.use_),
      bytes_(std::exchange(other.bytes_, 0)) {}

absl::Status MemoryBudget::Charge::Add(int64_t bytes) {
  absl::Status status;
  do {
    const std::lock_guard lock(budget_->mutex_);
    status = budget_->Admit(use_, bytes);
  } while (!status.ok() && budget_->Reclaim(bytes));
  if (status.ok()) bytes_ += bytes;
  return status;
}

void MemoryBudget::Charge::Subtract(int64_t bytes) {
  if (bytes == 0) return;
  const std::lock_guard lock(budget_->mutex_);
  (use_ == Use::kRun ? budget_->run_bytes_ : budget_->weight_bytes_) -= bytes;
  bytes_ -= bytes;
}

MemoryBudget::Block& MemoryBudget::Block::operator=(Block&& other) noexcept {
  const Block old(std::move(*this));
  budget_ = other.budget_;
  buffer_ = std::move(other.buffer_);
  return *this;
}

MemoryBudget::Block::~Block() {
  if (data() != nullptr) budget_->GiveBack(std::move(buffer_));
}

MemoryBudget::MemoryBudget(int64_t limit)
    : limit_(limit), ageing_(std::bind_front(&MemoryBudget::AgeUntil, this)) {}

absl::StatusOr<MemoryBudget::Block> MemoryBudget::Borrow(int64_t bytes) {
  absl::StatusOr<Block> block = TryBorrow(bytes);
  while (!block.ok() && Reclaim(bytes)) block = TryBorrow(bytes);
  return block;
}

std::shared_ptr<void> MemoryBudget::OnPressure(
    std::function<bool()> free_some) {
  const std::lock_guard lock(reclaimers_mutex_);
  const auto place =
      reclaimers_.insert(reclaimers_.end(), std::move(free_some));
  return {this, [place](MemoryBudget* budget) {
            const std::lock_guard lock(budget->reclaimers_mutex_);
            budget->reclaimers_.erase(place);
          }};
}

bool MemoryBudget::Reclaim(int64_t bytes) {
  if (const std::lock_guard lock(mutex_); bytes > limit_ - weight_bytes_)
    return false;
  const std::lock_guard lock(reclaimers_mutex_);
  return std::ranges::any_of(reclaimers_,
                             [](const auto& free_some) { return free_some(); });
}

absl::StatusOr<MemoryBudget::Block> MemoryBudget::TryBorrow(int64_t bytes) {
  Block block;
  block.budget_ = this;
  if (bytes == 0) return block;

  const std::lock_guard lock(mutex_);
  // Among equals the latest, which is the likeliest to be cached.
  auto best = idle_.end();
  auto outgrown = idle_.end();
  for (auto idle = idle_.begin(); idle != idle_.end(); ++idle) {
    const int64_t size = idle->buffer.size();
    if (size < bytes) {
      if (outgrown == idle_.end() || size > outgrown->buffer.size()) {
        outgrown = idle;
      }
    } else if ((size <= kSmallBlockBytes ||
                (size / kMostSlack <= bytes &&
                 size - bytes <= limit_ / kMostSlack)) &&
               (best == idle_.end() || size <= best->buffer.size())) {
      best = idle;
    }
  }
  if (best != idle_.end()) {
    block.buffer_ = std::move(best->buffer);
    idle_.erase(best);
    idle_bytes_ -= block.buffer_.size();
    run_bytes_ += block.buffer_.size();
    return block;
  }
  // Otherwise ever longer requests would each leave a block behind.
  if (outgrown != idle_.end()) Free(outgrown);
  INLAY_RETURN_IF_ERROR(Admit(Use::kRun, bytes));
  absl::StatusOr<Buffer> buffer = Buffer::Allocate(bytes);
  if (!buffer.ok()) {
    run_bytes_ -= bytes;
    return buffer.status();
  }
  block.buffer_ = *std::move(buffer);
  return block;
}

absl::StatusOr<Tensor> MemoryBudget::BorrowTensor(DataType type,
                                                  const Shape& shape) {
  // A tensor list may hold very many small tensors, which would make the list
  // of idle blocks slow to search. The allocator reuses those well enough.
  constexpr int64_t kLeastBlock = 256 << 10;
  constexpr int64_t kBookkeeping = 256;
  struct Owner {
    Charge charge;
    Block block;
    Buffer small;
  };
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  const auto owner = std::make_shared<Owner>(Owner{{*this, Use::kRun}});
  if (bytes >= kLeastBlock) {
    INLAY_ASSIGN_OR_RETURN(owner->block, Borrow(bytes));
    return Tensor::Wrap(type, shape, owner->block.data(), bytes, owner);
  }
  INLAY_RETURN_IF_ERROR(owner->charge.Add(bytes + kBookkeeping));
  INLAY_ASSIGN_OR_RETURN(owner->small, Buffer::Allocate(bytes));
  return Tensor::Wrap(type, shape, owner->small.data(), bytes, owner);
}

absl::Status MemoryBudget::CheckFitsAlone(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > limit_ - weight_bytes_) return Refusal(Use::kRun, bytes, 0);
  largest_run_ = std::max(largest_run_, bytes);
  return absl::OkStatus();
}

void MemoryBudget::FreeIdleBlocks() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

int64_t MemoryBudget::used() const {
  const std::lock_guard lock(mutex_);
  return weight_bytes_ + run_bytes_ + idle_bytes_;
}

absl::Status MemoryBudget::Admit(Use use, int64_t bytes) {
  const int64_t for_runs =
      use == Use::kRun
          ? run_bytes_
          : std::max({run_bytes_, largest_run_, largest_earlier_run_});
  if (bytes > limit_ - weight_bytes_ - for_runs) {
    return Refusal(use, bytes, for_runs);
  }
  const int64_t room = limit_ - weight_bytes_ - run_bytes_;
  while (bytes > room - idle_bytes_) Free(idle_.begin());
  (use == Use::kRun ? run_bytes_ : weight_bytes_) += bytes;
  return absl::OkStatus();
}

absl::Status MemoryBudget::Refusal(Use use, int64_t bytes,
                                   int64_t run_bytes) const {
  std::string message = absl::StrCat(
      use == Use::kRun ? "the request needs " : "the weights need ", bytes,
      " bytes, but the memory limit is ", limit_, ", and weights hold ",
      weight_bytes_);
  if (run_bytes > 0) absl::StrAppend(&message, " and requests ", run_bytes);
  return absl::ResourceExhaustedError(message);
}

void MemoryBudget::Free(std::vector<Idle>::iterator idle) {
  idle_bytes_ -= idle->buffer.size();
  idle_.erase(idle);
}

void MemoryBudget::GiveBack(Buffer buffer) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  run_bytes_ -= buffer.size();
  idle_bytes_ += buffer.size();
  idle_.push_back({std::move(buffer), now});
}

void MemoryBudget::AgeUntil(const std::stop_token& stop) {
  std::condition_variable_any alarm;
  std::unique_lock lock(mutex_);
  for (int64_t period = 1; !alarm.wait_for(
           lock, stop, kAgeingPeriod, [&] { return stop.stop_requested(); });
       ++period) {
    if (period % kPeriodsPerRun == 0)
      largest_earlier_run_ = std::exchange(largest_run_, 0);
    while (!idle_.empty() &&
           Clock::now() - idle_.front().since > kAgeingPeriod) {
      Free(idle_.begin());
    }
  }
}

}  // namespace inlay
