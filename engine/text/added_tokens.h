// Tokens that are found in a text before it is cut into words, such as
// "[MASK]".
#ifndef ENGINE_TEXT_ADDED_TOKENS_H_
#define ENGINE_TEXT_ADDED_TOKENS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/json/json.h"
#include "engine/text/normalizer.h"
#include "engine/text/regex.h"
#include "engine/text/vocabulary.h"

namespace inlay::text {

struct AddedToken {
  // From an object of these fields. An error is left in its document.
  static AddedToken Read(const JsonValue& token);

  std::string content;
  bool special = false;      // Decoding may skip it.
  bool normalized = false;   // It is looked for after normalising, not before.
  bool single_word = false;  // It does not count within a word.
  bool lstrip = false;       // It takes the whitespace before it,
  bool rstrip = false;       // and after it.
};

// Immutable, and so thread-safe.
class AddedTokens {
 public:
  // As EncodeOptions::takes_added. It may be empty.
  using Filter = std::function<bool(TokenId id, size_t begin, size_t end)>;

  // As in the tokenizers package, those that `vocabulary` lacks get the ids
  // after its own, in order. If it `splits_special` ones, they are ordinary
  // text.
  static absl::StatusOr<AddedTokens> Of(std::vector<AddedToken> tokens,
                                        const Vocabulary& vocabulary,
                                        const Normalizer& normalizer,
                                        bool splits_special);

  // Null if it is none of these. The content is as it is looked for.
  const AddedToken* Find(TokenId id) const;

  // Goes through `piece` in order, for the tokens that are `normalized` or the
  // others. Appends each that it finds, and passes on what lies between.
  absl::Status Split(Piece piece, bool normalized, const Filter& takes,
                     std::vector<Token>& tokens,
                     absl::FunctionRef<absl::Status(Piece)> on_text) const;

 private:
  bool TouchesWord(absl::string_view text, size_t begin, size_t end) const;

  absl::flat_hash_map<TokenId, AddedToken> tokens_;
  bool splits_special_ = false;
  Trie raw_;
  Trie normalized_;
  Regex word_character_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_ADDED_TOKENS_H_
