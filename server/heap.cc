#include "server/heap.h"

#include <malloc.h>

#include <mutex>

namespace inlay {
namespace {

// Left to itself, glibc raises its thresholds to these as large blocks are
// freed: see mallopt(3).
constexpr int kMmapThreshold = 32 << 20;
constexpr int kTrimThreshold = 2 * kMmapThreshold;
constexpr int kFirstMmapThreshold = 128 << 10;

std::mutex scopes_mutex;
int scopes = 0;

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

}  // namespace inlay
