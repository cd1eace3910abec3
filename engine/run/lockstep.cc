#include "engine/run/lockstep.h"

#include <algorithm>
#include <optional>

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
  return static_cast<int64_t>(plan.packed_multiplies / plan.packed_weights);
}

}  // namespace

bool IsWeightBound(const Plan& plan) {
  return plan.packed_weights >= kLeastWeights &&
         MeanRows(plan) <= kMostRowsAlone;
}

void BatchGauge::Add(const Plan& plan) {
  rows_ += MeanRows(plan);
  arena_bytes_ += plan.arena_bytes;
}

bool BatchGauge::full() const {
  return rows_ >= kBatchRows || arena_bytes_ >= kBatchArenaBytes;
}

void StepTogether(absl::Span<Stepper* const> batch) {
  if (batch.size() == 1) return batch[0]->run->Step();

  struct Waiting {
    Stepper* stepper;
    Product product;
  };
  absl::InlinedVector<Waiting, kInlineRuns> waiting;
  for (Stepper* stepper : batch) {
    const std::optional<Product> product = stepper->run->NextProduct();
    if (!product) return stepper->run->Step();
    waiting.push_back({stepper, *product});
  }

  // The same weights may meet rows of another form, as a convolution's do in
  // images of two widths. Those runs are computed apart, but stay together.
  const void* weights = waiting[0].product.weights();
  absl::InlinedVector<Product, kInlineRuns> products;
  for (auto first = waiting.begin(); first != waiting.end();) {
    const Product lead = first->product;
    if (lead.weights() != weights) {
      first++->stepper->diverged = true;
      continue;
    }
    const auto last = std::partition(
        first + 1, waiting.end(),
        [&](const Waiting& other) { return CanShare(lead, other.product); });
    products.clear();
    for (auto it = first; it != last; ++it) products.push_back(it->product);
    ExecuteTogether(products);
    for (; first != last; ++first) {
      Stepper& stepper = *first->stepper;
      stepper.batch_size = std::max<int>(stepper.batch_size, products.size());
      stepper.run->PassProduct();
    }
  }
}

}  // namespace inlay
