// Finds which of a fixed set of strings a text starts with.
#ifndef ENGINE_TEXT_TRIE_H_
#define ENGINE_TEXT_TRIE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace inlay::text {

// Immutable, and so thread-safe.
class Trie {
 public:
  struct Entry {
    absl::string_view key;
    int32_t value;  // Not negative.
  };
  struct Match {
    size_t size;
    int32_t value;
  };

  // Of equal keys, the last counts.
  explicit Trie(std::vector<Entry> entries = {});

  std::optional<int32_t> Find(absl::string_view key) const;

  // Calls `visit(Match)` for each key that is `stem` and then some of the start
  // of `text`, shortest first. A match's size leaves out the stem.
  template <typename Visit>
  void ForEachPrefix(absl::string_view stem, absl::string_view text,
                     Visit visit) const {
    uint32_t node = 0;
    for (const char byte : stem) {
      if (!Descend(node, byte)) return;
    }
    for (size_t i = 0; i < text.size() && Descend(node, text[i]); ++i) {
      if (values_[node] != kNone) visit(Match{i + 1, values_[node]});
    }
  }

  std::optional<Match> LongestPrefix(absl::string_view stem,
                                     absl::string_view text) const {
    std::optional<Match> longest;
    ForEachPrefix(stem, text, [&](Match match) { longest = match; });
    return longest;
  }

  int64_t bytes() const;

 private:
  static constexpr int32_t kNone = -1;

  bool Descend(uint32_t& node, char byte) const {
    const char* first = labels_.data() + first_children_[node];
    const auto* found = static_cast<const char*>(std::memchr(
        first, byte, first_children_[node + 1] - first_children_[node]));
    if (found != nullptr) node = found - labels_.data();
    return found != nullptr;
  }

  // By node, in breadth-first order, so that a node's children are adjacent.
  std::string labels_;
  std::vector<int32_t> values_;
  std::vector<uint32_t> first_children_;  // With one more, as an end.
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_TRIE_H_
