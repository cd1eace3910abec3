#include "engine/plan/cache.h"

#include <algorithm>
#include <array>
#include <future>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace inlay {
namespace {

using Kind = Cache::Account::Kind;
using Result = absl::StatusOr<std::shared_ptr<const void>>;

// An entry's list node, its slot in the index, and the allocator's headers.
constexpr int64_t kEntryOverhead = 256;

struct Entry {
  Kind kind;
  std::string key;
  std::shared_ptr<const void> value;
  int64_t bytes;
};
using EntryList = std::list<Entry>;

}  // namespace

struct Cache::Entries {
  struct Table {
    // The keys point into the entries.
    absl::flat_hash_map<absl::string_view, EntryList::iterator> index;
    CacheCounters counters;
  };

  Table& table(Kind kind) { return tables[static_cast<size_t>(kind)]; }
  int64_t bytes() const {
    return tables[0].counters.bytes + tables[1].counters.bytes;
  }

  // Returns the bytes added: none if the key is there already.
  int64_t Add(Entry entry) {
    auto& [index, counters] = table(entry.kind);
    by_use.push_front(std::move(entry));
    if (!index.emplace(by_use.front().key, by_use.begin()).second) {
      by_use.pop_front();
      return 0;
    }
    ++counters.entries;
    counters.bytes += by_use.front().bytes;
    return by_use.front().bytes;
  }

  // Moves the least recently used entry to `evicted`, and returns its bytes.
  int64_t Evict(EntryList& evicted) {
    evicted.splice(evicted.begin(), by_use, std::prev(by_use.end()));
    const Entry& entry = evicted.front();
    auto& [index, counters] = table(entry.kind);
    index.erase(entry.key);
    ++counters.evictions;
    --counters.entries;
    counters.bytes -= entry.bytes;
    return entry.bytes;
  }

  EntryList by_use;  // Most recent first.
  std::array<Table, 2> tables;
  // The keys belong to the threads that are building.
  absl::flat_hash_map<absl::string_view, std::shared_future<Result>> building;
};

Cache::Account::Account(Cache& cache)
    : cache_(cache), entries_(std::make_unique<Entries>()) {
  const std::lock_guard lock(cache_.mutex_);
  cache_.accounts_.push_back(entries_.get());
}

Cache::Account::~Account() {
  const std::lock_guard lock(cache_.mutex_);
  std::erase(cache_.accounts_, entries_.get());
  cache_.bytes_ -= entries_->bytes();
}

Result Cache::Account::Get(Kind kind, absl::string_view key,
                           absl::FunctionRef<absl::StatusOr<Built>()> build) {
  EntryList evicted;  // Freed after the lock is.
  auto& [index, counters] = entries_->table(kind);
  std::unique_lock lock(cache_.mutex_);
  if (const auto found = index.find(key); found != index.end()) {
    ++counters.hits;
    entries_->by_use.splice(entries_->by_use.begin(), entries_->by_use,
                            found->second);
    return found->second->value;
  }

  // An operator is lowered in less time than it would take to wait for it.
  std::optional<std::promise<Result>> promise;
  if (kind == Kind::kPlan) {
    const auto [flight, first] = entries_->building.try_emplace(key);
    if (!first) {
      ++counters.hits;
      const std::shared_future<Result> future = flight->second;
      lock.unlock();
      return future.get();
    }
    flight->second = promise.emplace().get_future();
  }
  ++counters.misses;
  lock.unlock();
  const absl::StatusOr<Built> built = build();
  Result result = built.ok() ? Result(built->value) : built.status();

  lock.lock();
  const int64_t bytes =
      built.ok() ? built->bytes + std::ssize(key) + kEntryOverhead : 0;
  if (built.ok() && bytes <= cache_.capacity_) {
    while (cache_.bytes_ + bytes > cache_.capacity_) {
      cache_.bytes_ -= std::ranges::max(cache_.accounts_, {}, &Entries::bytes)
                           ->Evict(evicted);
    }
    cache_.bytes_ +=
        entries_->Add({kind, std::string(key), built->value, bytes});
  }
  if (promise) {
    entries_->building.erase(key);
    promise->set_value(result);
  }
  return result;
}

CacheStats Cache::Account::stats() const {
  const std::lock_guard lock(cache_.mutex_);
  return {entries_->table(Kind::kPlan).counters,
          entries_->table(Kind::kShape).counters};
}

}  // namespace inlay
