#include "engine/text/trie.h"

#include <algorithm>
#include <queue>

namespace inlay::text {

Trie::Trie(std::vector<Entry> entries) : labels_(1, '\0') {
  std::ranges::stable_sort(entries, std::less(), &Entry::key);
  // The entries below a node. They share their first `depth` bytes.
  struct Branch {
    size_t begin;
    size_t end;
    size_t depth;
  };
  std::queue<Branch> branches({{0, entries.size(), 0}});
  for (; !branches.empty(); branches.pop()) {
    auto [next, end, depth] = branches.front();
    first_children_.push_back(labels_.size());
    values_.push_back(kNone);
    while (next < end && entries[next].key.size() == depth)
      values_.back() = entries[next++].value;
    while (next < end) {
      const size_t begin = next;
      labels_.push_back(entries[begin].key[depth]);
      while (next < end && entries[next].key[depth] == labels_.back()) ++next;
      branches.push({begin, next, depth + 1});
    }
  }
  first_children_.push_back(labels_.size());
}

std::optional<int32_t> Trie::Find(absl::string_view key) const {
  const std::optional<Match> match = LongestPrefix("", key);
  if (!match || match->size != key.size()) return std::nullopt;
  return match->value;
}

int64_t Trie::bytes() const {
  return static_cast<int64_t>(labels_.capacity() +
                              values_.capacity() * sizeof(int32_t) +
                              first_children_.capacity() * sizeof(uint32_t));
}

}  // namespace inlay::text
