#include "engine/run/batching.h"

#include <algorithm>
#include <chrono>

#include "absl/container/inlined_vector.h"

namespace inlay {
namespace {

// Fewer weights than this stay in a core's own cache from one run to the next.
constexpr int64_t kLeastWeights = (512 << 10) / sizeof(float);
// A core multiplies about 12 rows in the time that it takes to read their
// weights from memory, and the two overlap only in part.
constexpr int64_t kMostRowsAlone = 48;
// Beyond these a batch only delays its first members, and its tensors fall out
// of the caches.
constexpr int64_t kBatchRows = 64;
constexpr int64_t kBatchArenaBytes = 8 << 20;

// Runs in a batch are usually fewer than this.
constexpr size_t kInlineRuns = 32;

int64_t MeanRows(const Plan& plan) {
  if (plan.packed_weights == 0) return plan.call_rows;
  return static_cast<int64_t>(plan.packed_multiplies / plan.packed_weights);
}

// The runs take equal shares of the time.
template <typename Compute>
void TimeIfProfiled(absl::Span<BatchMember* const> sharers, Compute compute) {
  using Clock = std::chrono::steady_clock;
  if (std::ranges::none_of(sharers, &Run::is_profiled, &BatchMember::run))
    return compute();
  const Clock::time_point start = Clock::now();
  compute();
  const Clock::duration share = (Clock::now() - start) / std::ssize(sharers);
  for (BatchMember* member : sharers) member->run->AddCommandTime(share);
}

// Computes the products that are due, unless one pauses. The same weights may
// meet rows of another layout, as a convolution's do in images of two widths.
// Those runs are computed apart, but stay together.
template <typename Work>
void ComputeDue(absl::Span<BatchMember* const> batch,
                std::optional<Work> (Run::*work_of)()) {
  absl::InlinedVector<BatchMember*, kInlineRuns> sharers;
  absl::InlinedVector<Work, kInlineRuns> products;
  for (const BatchMember* lead : batch) {
    if (!lead->due) continue;
    sharers.clear();
    products.clear();
    for (BatchMember* member : batch) {
      if (!member->due) continue;
      const Work product = (member->run->*work_of)().value();
      if (member != lead && !CanShare(products[0], product)) continue;
      sharers.push_back(member);
      products.push_back(product);
    }
    TimeIfProfiled(sharers, [&] { ExecuteTogether(products); });
    if (products[0].frame.progress()->paused()) return;
    for (BatchMember* member : sharers) {
      member->due = false;
      member->batch_size = std::max<int>(member->batch_size, products.size());
      member->run->PassShared();
    }
  }
}

void ComputeDue(absl::Span<BatchMember* const> batch) {
  if ((*std::ranges::find_if(batch, &BatchMember::due))->run->product())
    return ComputeDue(batch, &Run::product);
  ComputeDue(batch, &Run::row_call);
}

}  // namespace

bool IsWeightBound(const Plan& plan) {
  return plan.call_rows > 0 || (plan.packed_weights >= kLeastWeights &&
                                MeanRows(plan) <= kMostRowsAlone);
}

void BatchGauge::Add(const Plan& plan) {
  rows_ += MeanRows(plan);
  arena_bytes_ += plan.arena_bytes;
}

bool BatchGauge::full() const {
  return rows_ >= kBatchRows || arena_bytes_ >= kBatchArenaBytes;
}

void AdvanceTogether(absl::Span<BatchMember* const> batch) {
  if (std::ranges::any_of(batch, &BatchMember::due)) return ComputeDue(batch);
  if (batch.size() == 1) return batch[0]->run->Advance();
  for (BatchMember* member : batch) {
    if (member->run->shared_weights() == nullptr) return member->run->Advance();
  }

  // One may have been cancelled since.
  const void* weights = batch[0]->run->shared_weights();
  if (weights == nullptr) return batch[0]->run->Advance();
  for (BatchMember* member : batch) {
    member->due = member->run->shared_weights() == weights;
    member->diverged = !member->due;
  }
  if (std::ranges::count(batch, true, &BatchMember::due) > 1)
    return ComputeDue(batch);
  batch[0]->due = false;
  batch[0]->run->Advance();
}

}  // namespace inlay
