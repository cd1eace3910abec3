// SentencePiece's precompiled normaliser: a table of replacements, kept as a
// double-array trie in the layout of the darts-clone library.
#ifndef ENGINE_TEXT_CHARACTER_MAP_H_
#define ENGINE_TEXT_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/text/aligned_text.h"

namespace inlay::text {

// Immutable, and so thread-safe.
class CharacterMap {
 public:
  // The bytes are the trie's size, its 32-bit units, and then the replacements,
  // each ended by a zero.
  static absl::StatusOr<CharacterMap> FromBase64(absl::string_view base64);

  AlignedText Apply(Piece text) const;

 private:
  std::optional<absl::string_view> Replacement(absl::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_CHARACTER_MAP_H_
