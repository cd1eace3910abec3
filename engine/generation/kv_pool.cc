#include "engine/generation/kv_pool.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"

namespace inlay::generation {

namespace {

// Computing fewer tokens takes less time than copying a block.
constexpr int64_t kLeastCopied = 8;

}  // namespace

struct KvPool::Memory {
  explicit Memory(std::atomic<int64_t>& count) : count(count) { ++count; }
  ~Memory() { --count; }

  float* floats() const { return reinterpret_cast<float*>(buffer.data()); }

  std::atomic<int64_t>& count;
  std::shared_ptr<void> charge;
  Buffer buffer;
};

KvPool::KvPool(Runtime& runtime, const KvShape& shape, int64_t most_bytes,
               int64_t most_idle_bytes)
    : runtime_(runtime),
      shape_(shape),
      block_bytes_(shape.block_floats() * int64_t{sizeof(float)}),
      most_blocks_(most_bytes / block_bytes_),
      most_idle_(most_idle_bytes / block_bytes_),
      reclaimer_(runtime.OnPressure([this] {
        const std::lock_guard lock(mutex_);
        return EvictOne();
      })) {}

KvPool::~KvPool() {
  reclaimer_.reset();
  while (EvictOne()) continue;  // From the leaves, so that it does not recurse.
}

int64_t KvPool::idle_bytes() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(idle_) * block_bytes_;
}

absl::StatusOr<std::unique_ptr<KvPool::Memory>> KvPool::Allocate() {
  std::unique_lock lock(mutex_);
  if (blocks_ >= most_blocks_ && !EvictOne()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the KV cache is full, with ", most_tokens(), " tokens"));
  }
  auto memory = std::make_unique<Memory>(blocks_);
  lock.unlock();
  INLAY_ASSIGN_OR_RETURN(memory->charge, runtime_.ChargeMemory(block_bytes_));
  INLAY_ASSIGN_OR_RETURN(memory->buffer, Buffer::Allocate(block_bytes_));
  return memory;
}

std::pair<KvPool::Block*, int64_t> KvPool::Reusable(
    const Block& parent, absl::Span<const int32_t> tokens) {
  Block::Starts::value_type key = {{tokens.begin(), tokens.end()}, nullptr};
  for (; std::ssize(key.first) >= kLeastCopied; key.first.pop_back()) {
    const auto found = parent.starts.lower_bound(key);
    if (found != parent.starts.end() && found->first == key.first)
      return {found->second, std::ssize(key.first)};
  }
  return {nullptr, 0};
}

void KvPool::AllowReuse(Block& block, int64_t length) {
  if (length < kLeastCopied) return;
  const auto tokens = block.place->first.begin();
  const auto [start, is_new] = block.parent->starts.emplace(
      std::vector(tokens, tokens + length), &block);
  if (is_new) block.own_starts.push_back(start);
}

void KvPool::Use(Block& block) {
  if (block.users++ == 0) idle_.erase(block.idle);
}

void KvPool::Leave(Block& block) {
  if (--block.users == 0) block.idle = idle_.insert(idle_.end(), &block);
  if (std::ssize(idle_) > most_idle_) EvictOne();
}

bool KvPool::EvictOne() {
  if (idle_.empty()) return false;
  const Block* oldest = idle_.front();
  idle_.pop_front();
  for (const auto start : oldest->own_starts)
    oldest->parent->starts.erase(start);
  oldest->parent->children.erase(oldest->place);
  return true;
}

KvPool::Text::Text(KvPool& pool) : pool_(pool), cache_{pool.shape_} {}

KvPool::Text::~Text() { Release(); }

int64_t KvPool::Text::Reuse(absl::Span<const int32_t> tokens) {
  const int64_t before = cache_.length;
  prompt_end_ = std::ssize(tokens);
  std::unique_lock lock(pool_.mutex_);
  while (own_.empty()) {
    const auto next = tokens.subspan(cache_.length, kKvBlockTokens);
    const auto [block, common] = Reusable(last(), next);
    if (block == nullptr) break;
    pool_.Use(*block);
    if (common == kKvBlockTokens) {
      shared_.push_back(block);
      cache_.blocks.push_back(block->memory->floats());
      cache_.length += common;
      continue;
    }
    // It will write the rest of this block, and so needs its own.
    lock.unlock();
    if (Reserve(common).ok()) {
      std::memcpy(cache_.blocks.back(), block->memory->floats(),
                  pool_.block_bytes_);
      tail_.assign(next.begin(), next.begin() + common);
      cache_.length += common;
    }
    lock.lock();
    pool_.Leave(*block);
    break;
  }
  return cache_.length - before;
}

absl::Status KvPool::Text::Reserve(int64_t count) {
  while (std::ssize(cache_.blocks) * kKvBlockTokens < cache_.length + count) {
    INLAY_ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory, pool_.Allocate());
    cache_.blocks.push_back(own_.emplace_back(std::move(memory))->floats());
  }
  return absl::OkStatus();
}

void KvPool::Text::Commit(absl::Span<const int32_t> tokens) {
  for (const int32_t token : tokens.subspan(cache_.length)) {
    tail_.push_back(token);
    if (std::ssize(tail_) < kKvBlockTokens) continue;
    const std::lock_guard lock(pool_.mutex_);
    Publish(std::exchange(tail_, {}));
  }
  cache_.length = std::ssize(tokens);
}

// Another text may have computed the same block meanwhile, with the same bits.
void KvPool::Text::Publish(std::vector<int32_t> tokens) {
  Block& parent = last();
  const int64_t length = std::ssize(tokens);
  // If any child begins with them, this one does.
  const auto next = parent.children.lower_bound(tokens);
  Block* block = nullptr;
  if (next != parent.children.end() &&
      std::ranges::mismatch(tokens, next->first).in1 == tokens.end()) {
    block = next->second.get();
    pool_.Use(*block);
  } else {
    const auto place =
        parent.children.emplace(std::move(tokens), std::make_unique<Block>())
            .first;
    block = place->second.get();
    block->memory = std::move(own_.front());
    block->parent = &parent;
    block->place = place;
    block->users = 1;
  }
  AllowReuse(*block, length);
  const int64_t end = prompt_end_ - std::ssize(shared_) * kKvBlockTokens;
  if (end < length) AllowReuse(*block, end);
  own_.erase(own_.begin());
  cache_.blocks[shared_.size()] = block->memory->floats();
  shared_.push_back(block);
}

void KvPool::Text::Release() {
  const std::lock_guard lock(pool_.mutex_);
  if (!tail_.empty()) Publish(std::exchange(tail_, {}));
  for (; !shared_.empty(); shared_.pop_back()) pool_.Leave(*shared_.back());
  own_.clear();
  cache_ = {pool_.shape_};
}

}  // namespace inlay::generation
