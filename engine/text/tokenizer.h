// Turns text into a model's token ids, and back. It gives what Hugging Face's
// tokenizers package does, by the same steps:
//
//   "Héllo, [MASK]"  -> added tokens   "Héllo, "  [MASK]
//                    -> normaliser     "hello, "  [MASK]
//                    -> pre-tokeniser  "hello" ","  [MASK]
//                    -> model          7592 1010 103
//                    -> post-processor 101 7592 1010 103 102
#ifndef ENGINE_TEXT_TOKENIZER_H_
#define ENGINE_TEXT_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace inlay {
class JsonValue;
}  // namespace inlay

namespace inlay::text {

struct EncodeOptions {
  bool adds_special_tokens = true;
  // With the special ones. A pair loses tokens from its longer text first.
  size_t max_tokens = SIZE_MAX;
  bool truncates_left = false;          // Whether a text loses its start.
  size_t max_second_tokens = SIZE_MAX;  // It applies first.
  // If set, it is asked of each added token that the first text spells, with
  // its place in bytes. One that it refuses is ordinary text.
  std::function<bool(int32_t id, size_t begin, size_t end)> takes_added = {};
};

struct EncodedToken {
  int32_t id;
  int32_t type;        // Which text of a pair it belongs to, for most models.
  bool from_template;  // If so, it has no place in the text.
  uint32_t begin;      // In bytes of its text.
  uint32_t end;
};

struct Encoding {
  std::vector<int32_t> Ids() const;

  std::vector<EncodedToken> tokens;
  bool truncated = false;
};

// Immutable, and so thread-safe. Copies share their tables.
class Tokenizer {
 public:
  // It bounds the time and the memory that one call takes.
  static constexpr size_t kMaxTextBytes = 1 << 20;

  // `config` is tokenizer_config.json, which may be absent. If `lowers_case`,
  // so does the tokeniser, whatever its files say.
  static absl::StatusOr<Tokenizer> FromJson(const JsonValue& file,
                                            const JsonValue& config,
                                            bool lowers_case = false);
  // BERT's, from the lines of vocab.txt and the object in added_tokens.json.
  static absl::StatusOr<Tokenizer> FromWordList(absl::string_view lines,
                                                const JsonValue& config,
                                                const JsonValue& added_ids,
                                                bool lowers_case = false);

  // Fails for a text that is not UTF-8, or is too long.
  static absl::Status Check(absl::string_view text);

  // A special token that is typed in a text becomes that token, unless the
  // config has split_special_tokens.
  absl::StatusOr<Encoding> Encode(absl::string_view text,
                                  std::optional<absl::string_view> second,
                                  const EncodeOptions& options) const;

  // Fails for an id that has no token.
  absl::StatusOr<std::string> Decode(absl::Span<const int32_t> ids,
                                     bool skips_special_tokens) const;

  // As the vocabulary spells it; empty if there is none.
  absl::string_view TextOf(int32_t id) const;
  // What it adds within a text. That may be a part of a character.
  std::string BytesOf(int32_t id) const;
  bool IsSpecial(int32_t id) const;

  int64_t bytes() const;  // Of its tables, roughly.

 private:
  struct Steps;

  explicit Tokenizer(std::shared_ptr<const Steps> steps)
      : steps_(std::move(steps)) {}

  std::shared_ptr<const Steps> steps_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_TOKENIZER_H_
