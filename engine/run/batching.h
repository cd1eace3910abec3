// Lockstep batching: runs of one model advance through their own plans
// together, and their products with the same weights are computed as one. The
// weights are read once, nothing is padded, and no result changes by a bit.
#ifndef ENGINE_RUN_BATCHING_H_
#define ENGINE_RUN_BATCHING_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/run/run.h"

namespace inlay {

// Whether the plan takes so few rows through its products or its forests that
// reading the weights is much of its time. No other gains from a batch.
bool IsWeightBound(const Plan& plan);

// Tells when a batch is as large as is useful.
class BatchGauge {
 public:
  void Add(const Plan& plan);
  bool full() const;

 private:
  int64_t rows_ = 0;
  int64_t arena_bytes_ = 0;
};

// A run as a member of a batch.
struct BatchMember {
  Run* run;
  int batch_size = 1;     // The most runs that have shared one of its products.
  bool diverged = false;  // It wants other weights than the first run does.
  bool due = false;       // Its product is being computed, but has paused.
};

// Advances the first run that has not reached a product. If they all
// have, computes the first run's, with all the others of the same weights. If
// that has paused, goes on with it.
//
// No run may have ended or diverged. Afterwards any may have.
void AdvanceTogether(absl::Span<BatchMember* const> batch);

}  // namespace inlay

#endif  // ENGINE_RUN_BATCHING_H_
