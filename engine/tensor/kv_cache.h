// The keys and values of the tokens that one text has had so far. It is the one
// input that a run writes.
#ifndef ENGINE_TENSOR_KV_CACHE_H_
#define ENGINE_TENSOR_KV_CACHE_H_

#include <cstdint>
#include <vector>

namespace inlay {

// The tokens in a block. It is a whole number of panels on every target.
inline constexpr int64_t kKvBlockTokens = 64;

struct KvShape {
  // Of one head's keys, or of its values, in a block. A row of values is whole
  // vectors on every target.
  int64_t head_floats() const {
    constexpr int64_t kMostLanes = 16;
    return (head_size + kMostLanes - 1) / kMostLanes * kMostLanes *
           kKvBlockTokens;
  }
  int64_t block_floats() const { return layers * heads * 2 * head_floats(); }

  int64_t layers = 0;
  int64_t heads = 0;  // Of keys and values.
  int64_t head_size = 0;
};

// A run reads the first `length` tokens, and writes its own after them. The
// blocks must have room for those, and whoever owns them then adds to `length`.
struct KvCache {
  KvShape shape;
  std::vector<float*> blocks;
  int64_t length = 0;
};

}  // namespace inlay

#endif  // ENGINE_TENSOR_KV_CACHE_H_
