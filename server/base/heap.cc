#include "server/base/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "server/base/threads.h"

namespace inlay {
namespace {

// Left to itself, glibc raises its thresholds to these as large blocks are
// freed: see mallopt(3).
constexpr int kMmapThreshold = 32 << 20;
constexpr int kTrimThreshold = 2 * kMmapThreshold;
constexpr int kFirstMmapThreshold = 128 << 10;

std::mutex scopes_mutex;
int scopes ABSL_GUARDED_BY(scopes_mutex) = 0;

// A heap is trimmed when a block of at least 64 KiB is freed into it, by any
// thread. So each thread leaves one for the trimmer to free.
constexpr size_t kTriggerBytes = 64 << 10;
struct Triggers {
  std::mutex mutex;
  std::vector<std::unique_ptr<char[]>> blocks ABSL_GUARDED_BY(mutex);
  std::atomic<int64_t> round = 1;
};

// Never destroyed, since threads may work while the process exits.
Triggers& TheTriggers() {
  static Triggers& triggers = *new Triggers;
  return triggers;
}

// Resident memory, less files and what is allocated.
int64_t SpareBytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  int64_t files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> files;
  const struct mallinfo2 heap = mallinfo2();
  return (resident - files) * getpagesize() -
         static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

void Trim() {
  const ReturnFreedMemory scope;
  Triggers& triggers = TheTriggers();
  std::vector<std::unique_ptr<char[]>> blocks;
  const std::lock_guard lock(triggers.mutex);
  blocks.swap(triggers.blocks);
  ++triggers.round;
}

}  // namespace

// malloc_trim releases the holes in every thread's heap, but not the free end
// of any except the first thread's. Only free() does that, above the threshold,
// and one small block can stop it. So weights get mappings of their own.
ReturnFreedMemory::ReturnFreedMemory() {
  const std::lock_guard lock(scopes_mutex);
  ++scopes;
  mallopt(M_MMAP_THRESHOLD, kFirstMmapThreshold);
  mallopt(M_TRIM_THRESHOLD, 0);
}

ReturnFreedMemory::~ReturnFreedMemory() {
  malloc_trim(0);
  const std::lock_guard lock(scopes_mutex);
  if (--scopes > 0) return;
  mallopt(M_MMAP_THRESHOLD, kMmapThreshold);
  mallopt(M_TRIM_THRESHOLD, kTrimThreshold);
}

// A busy server reuses its free memory, so only what stays spare is returned.
HeapTrimmer::HeapTrimmer() {
  constexpr int64_t kWorthTrimming = 16 << 20;
  constexpr int kLooks = 3;
  thread_ = Periodically(
      std::chrono::seconds(1), [least = SpareBytes(), looks = 0]() mutable {
        const int64_t spare = SpareBytes();
        least = std::min(least, spare);
        looks = spare - least > kWorthTrimming ? looks + 1 : 0;
        if (looks < kLooks) return;
        Trim();
        least = SpareBytes();
        looks = 0;
      });
}

void HeapTrimmer::IncludeThisThread() {
  thread_local int64_t round = 0;
  Triggers& triggers = TheTriggers();
  if (round == triggers.round.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(triggers.mutex);
  round = triggers.round;
  triggers.blocks.push_back(
      std::make_unique_for_overwrite<char[]>(kTriggerBytes));
}

}  // namespace inlay
