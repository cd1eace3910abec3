// Causal attention over a KV cache. A block holds each head's keys, and its
// values, as panels of the float32 product, which does the arithmetic.
//
// Every sum is one chain in order of position. So a token's result has the same
// bits whichever tokens are computed with it.
#ifndef ENGINE_KERNELS_CACHED_ATTENTION_H_
#define ENGINE_KERNELS_CACHED_ATTENTION_H_

#include <cstdint>

#include "engine/tensor/kv_cache.h"

namespace inlay {

// One layer's, for the new tokens of one run.
struct CachedAttention {
  // Stores the new keys and values. It may be repeated.
  void Store() const;

  // Then these parts may run in any order, and at once. Each is a few tokens'
  // queries for one head of the cache, which it reads once for them all.
  int64_t parts() const;
  int64_t multiplies_per_part() const;
  void Attend(int64_t part) const;

  const KvCache& cache;
  int64_t layer;
  int64_t tokens;
  int64_t query_heads;  // A multiple of the cache's.
  int64_t window;  // The most keys that a query sees, its own included; or 0.
  float scale;
  float softcap;  // Or 0.

  // A row for each token, with the heads side by side.
  const float* queries;
  const float* keys;
  const float* values;
  float* out;

  // Queries and keys are first rotated, by this many angles for each token.
  int64_t pairs;
  bool interleaved;  // Whether a pair is neighbours, or `pairs` apart.
  const float* cosines;
  const float* sines;
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_CACHED_ATTENTION_H_
