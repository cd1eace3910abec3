// The second step of tokenising, which cuts a text into words. No token spans
// two.
#ifndef ENGINE_TEXT_PRE_TOKENIZER_H_
#define ENGINE_TEXT_PRE_TOKENIZER_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/json/json.h"
#include "engine/text/aligned_text.h"

namespace inlay::text {

// Immutable once it is built, and so thread-safe.
class PreTokenizer {
 public:
  // Takes a word, which is not empty, and lasts only for the call. Its error
  // ends the splitting.
  using OnWord = absl::FunctionRef<absl::Status(Piece word)>;
  using Part = std::function<absl::Status(Piece text, OnWord on_word)>;

  // An error is left in its document. `config` is tokenizer_config.json, whose
  // add_prefix_space outranks the parts' own, as it does in transformers.
  static PreTokenizer Read(const JsonValue& step, const JsonValue& config);
  static PreTokenizer ForBert();

  absl::Status Split(Piece text, OnWord on_word) const {
    return SplitFrom(0, text, on_word);
  }

 private:
  void Add(const JsonValue& part);
  void AddBert();
  void AddByteLevel(bool adds_space, bool splits);
  void AddMetaspace(const JsonValue& part, bool may_prepend);
  absl::Status SplitFrom(size_t part, Piece text, OnWord on_word) const;

  std::vector<Part> parts_;  // Each cuts what the one before it gives.
};

// Whether a Metaspace part, of either direction, adds a space before a text.
enum class PrependScheme : uint8_t { kAlways, kFirst, kNever };
PrependScheme ReadPrependScheme(const JsonValue& metaspace);

// A string of one character. An error is left in its document.
char32_t ReadCharacter(const JsonValue& text);

}  // namespace inlay::text

#endif  // ENGINE_TEXT_PRE_TOKENIZER_H_
