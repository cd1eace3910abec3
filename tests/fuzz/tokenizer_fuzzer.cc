// The input is a tokenizer.json or a vocab.txt, and then, each after a zero
// byte, a text, a tokenizer_config.json and an added_tokens.json. What loads
// must encode and decode that text and a fixed one.
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "engine/json/json.h"
#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {
namespace {

constexpr char kSample[] =
    " Héllo,  the wörld's 12 \u1100\u1161 中 [MASK]\n🙂 ﬃ";

void TryText(const text::Tokenizer& tokenizer, absl::string_view text) {
  constexpr size_t kFewTokens = 9;
  const auto pair = tokenizer.Encode(text, kSample, {.max_tokens = kFewTokens});
  RequireClear(pair.status());
  Require(!pair.ok() || pair->tokens.size() <= kFewTokens, "it is too long");

  const absl::StatusOr<text::Encoding> encoding =
      tokenizer.Encode(text, {}, {});
  if (!encoding.ok()) return RequireClear(encoding.status());
  std::vector<int32_t> ids;
  for (const text::EncodedToken& token : encoding->tokens) {
    Require(token.begin <= token.end && token.end <= text.size(),
            "a token is outside its text");
    ids.push_back(token.id);
  }
  const absl::StatusOr<std::string> decoded = tokenizer.Decode(ids, false);
  if (!decoded.ok()) return RequireClear(decoded.status());
  Require(!text::FindInvalidUtf8(*decoded), "the decoded text is not UTF-8");
}

}  // namespace

void Fuzz(absl::string_view input) {
  std::vector<absl::string_view> parts = absl::StrSplit(input, '\0');
  parts.resize(4);
  const auto read = [](absl::string_view text) {
    absl::StatusOr<JsonDocument> file = JsonDocument::Parse(text);
    RequireClear(file.status());
    return std::move(file).value_or(JsonDocument());
  };
  const JsonDocument file = read(parts[0]);
  const JsonDocument config = read(parts[2]);
  const absl::StatusOr<text::Tokenizer> tokenizer =
      absl::StartsWith(input, "{")
          ? text::Tokenizer::FromJson(file.root(), config.root())
          : text::Tokenizer::FromWordList(parts[0], config.root(),
                                          read(parts[3]).root());
  if (!tokenizer.ok()) return RequireClear(tokenizer.status());
  for (const absl::string_view text : {parts[1], absl::string_view(kSample)})
    TryText(*tokenizer, text);
}

}  // namespace inlay
