// One model's blocks of KV cache. Those whose tokens are known form a tree by
// their prefixes, so that texts that begin alike share them. A block that no
// text uses stays there until its memory is needed.
#ifndef ENGINE_GENERATION_KV_POOL_H_
#define ENGINE_GENERATION_KV_POOL_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/session.h"
#include "engine/tensor/kv_cache.h"

namespace inlay::generation {

// Thread-safe. It must outlive its texts, and `runtime` must outlive it.
class KvPool {
 private:
  struct Memory;
  struct Block;

 public:
  // One text's cache. One thread uses it at a time. Each call's `tokens` are
  // the text's, from its start.
  class Text {
   public:
    explicit Text(KvPool& pool);
    ~Text();

    const KvCache& cache() const { return cache_; }

    // Takes from the pool what it has of these. Returns how many that adds.
    //
    // It takes part of a block only as far as where an earlier text's prompt,
    // or that text itself, ended. If it took any common start, a client could
    // learn another's text by guessing one token at a time.
    int64_t Reuse(absl::Span<const int32_t> tokens);
    // Makes room for `count` more, or fails with RESOURCE_EXHAUSTED.
    absl::Status Reserve(int64_t count);
    // Says that a run has made it as long as `tokens`.
    void Commit(absl::Span<const int32_t> tokens);
    // Leaves it empty, and what it had in the pool.
    void Release();

   private:
    Block& last() const {
      return shared_.empty() ? pool_.root_ : *shared_.back();
    }
    void Publish(std::vector<int32_t> tokens);  // Needs the pool's lock.

    KvPool& pool_;
    std::vector<Block*> shared_;                // Its first blocks,
    std::vector<std::unique_ptr<Memory>> own_;  // and the rest,
    std::vector<int32_t> tail_;                 // whose tokens these are.
    KvCache cache_;
    int64_t prompt_end_ = 0;  // As many tokens as it last tried to reuse.
  };

  // It holds at most `most_bytes`, and of those `most_idle_bytes` unused.
  KvPool(Runtime& runtime, const KvShape& shape, int64_t most_bytes,
         int64_t most_idle_bytes);
  ~KvPool();

  int64_t most_tokens() const { return most_blocks_ * kKvBlockTokens; }
  int64_t bytes() const { return blocks_ * block_bytes_; }
  int64_t idle_bytes() const;

 private:
  struct Block {
    std::unique_ptr<Memory> memory;  // It no longer changes.
    Block* parent = nullptr;
    // By their tokens. Only a full block has any.
    using Children = std::map<std::vector<int32_t>, std::unique_ptr<Block>>;
    Children children;
    Children::iterator place;  // Among its parent's.
    // The starts of its children that may be reused, and whose each is.
    using Starts = std::set<std::pair<std::vector<int32_t>, Block*>>;
    Starts starts;
    std::vector<Starts::iterator> own_starts;  // Among its parent's.
    int users = 0;
    std::list<Block*>::iterator idle;  // If it has none.
  };

  absl::StatusOr<std::unique_ptr<Memory>> Allocate();

  // These need the lock.
  // The child from which most of `tokens` may be reused, or null; and how many.
  static std::pair<Block*, int64_t> Reusable(const Block& parent,
                                             absl::Span<const int32_t> tokens);
  static void AllowReuse(Block& block, int64_t length);
  void Use(Block& block);
  void Leave(Block& block);
  bool EvictOne();

  Runtime& runtime_;
  const KvShape shape_;
  const int64_t block_bytes_;
  const int64_t most_blocks_;
  const int64_t most_idle_;
  std::atomic<int64_t> blocks_ = 0;

  mutable std::mutex mutex_;  // Guards the next two, and every block.
  Block root_;
  // Least recently used first. A block comes before its parent.
  std::list<Block*> idle_;
  std::shared_ptr<void> reclaimer_;
};

}  // namespace inlay::generation

#endif  // ENGINE_GENERATION_KV_POOL_H_
