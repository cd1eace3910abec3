// Texts that share one pool of KV cache, from several threads.
#include "engine/generation/kv_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

namespace inlay::generation {
namespace {

constexpr KvShape kShape = {.layers = 1, .heads = 1, .head_size = 16};

// Stands in for a run. What it keeps of a token depends on all before it.
void FillAndCheck(KvPool& pool, const std::vector<int32_t>& tokens) {
  KvPool::Text text(pool);
  const int64_t reused = text.Reuse(tokens);
  const absl::Status room = text.Reserve(std::ssize(tokens) - reused);
  if (absl::IsResourceExhausted(room)) return;
  ASSERT_EQ(room, absl::OkStatus());
  int32_t hash = 0;
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    hash = (hash * 31 + tokens[i] + 1) % 1'000'003;
    float& kept = text.cache().blocks[i / kKvBlockTokens][i % kKvBlockTokens];
    if (i >= reused) kept = static_cast<float>(hash);
    ASSERT_EQ(kept, static_cast<float>(hash)) << "token " << i;
  }
  text.Commit(tokens);
}

TEST(KvPool, TextsKeepTheirOwnKeysWhileBlocksAreSharedAndEvicted) {
  const int64_t block_bytes = kShape.block_floats() * int64_t{sizeof(float)};
  const int64_t most_bytes = 12 * block_bytes;
  Runtime runtime({.threads = 1, .memory_limit = 2 * most_bytes});
  const int64_t before = runtime.memory_used();
  {
    KvPool pool(runtime, kShape, most_bytes, most_bytes / 2);
    std::vector<std::jthread> threads;
    for (int seed = 0; seed < 4; ++seed) {
      threads.emplace_back([&, seed] {
        std::mt19937 random(seed);
        for (int round = 0; round < 500; ++round) {
          // They begin alike, and part at any place.
          std::vector<int32_t> tokens(1 + random() % (4 * kKvBlockTokens));
          tokens[random() % tokens.size()] = 1;
          FillAndCheck(pool, tokens);
          EXPECT_LE(pool.bytes(), most_bytes);
          // Another user of memory, for whom idle blocks are freed.
          if (round % 16 == 0)
            runtime.ChargeMemory(most_bytes * 7 / 4).IgnoreError();
        }
      });
    }
    threads.clear();
    EXPECT_EQ(pool.bytes(), pool.idle_bytes());

    const std::vector<int32_t> tokens(kKvBlockTokens + 10, 7);
    FillAndCheck(pool, tokens);
    EXPECT_EQ(KvPool::Text(pool).Reuse(tokens), std::ssize(tokens));
  }
  EXPECT_EQ(runtime.memory_used(), before);
}

}  // namespace
}  // namespace inlay::generation
