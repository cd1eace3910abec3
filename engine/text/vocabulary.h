// Tokens and their ids.
#ifndef ENGINE_TEXT_VOCABULARY_H_
#define ENGINE_TEXT_VOCABULARY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/json/json.h"
#include "engine/text/aligned_text.h"
#include "engine/text/trie.h"

namespace inlay::text {

using TokenId = int32_t;

// The largest published vocabularies have about a million.
inline constexpr TokenId kMaxTokenId = 1 << 22;
// It bounds the work at each place in a text. Published tokens have up to 512.
inline constexpr size_t kMaxTokenBytes = 2048;

struct Token {
  TokenId id;
  Origin origin;
};

// Immutable, and so thread-safe.
class Vocabulary {
 public:
  // Tokens are valid UTF-8, and ids are within kMaxTokenId.
  static absl::StatusOr<Vocabulary> Of(std::vector<Trie::Entry> tokens);
  // From an object of tokens and ids.
  static absl::StatusOr<Vocabulary> Read(const JsonValue& ids);

  const Trie& trie() const { return trie_; }
  std::optional<TokenId> Find(absl::string_view token) const {
    return trie_.Find(token);
  }
  // An error names the token.
  absl::StatusOr<TokenId> Require(absl::string_view token) const;
  // Empty for an id that has no token.
  absl::string_view TextOf(int64_t id) const;

  // Appends a token such as "<0xE2>" for each byte of `text`, if it has them
  // all.
  bool SpellInBytes(absl::string_view text, std::vector<TokenId>& ids) const;

  TokenId size() const { return size_; }
  int64_t bytes() const;

 private:
  Trie trie_;
  std::vector<std::string> texts_;  // By id.
  TokenId size_ = 0;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_VOCABULARY_H_
