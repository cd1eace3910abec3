// WordPiece takes the longest token that fits, again and again. A word that it
// cannot finish is unknown.
#include <string>

#include "engine/tensor/status.h"
#include "engine/text/model.h"

namespace inlay::text {
namespace {

constexpr char kBertPrefix[] = "##";
constexpr int64_t kBertWordCharacters = 100;

class WordPiece final : public Model {
 public:
  WordPiece(Vocabulary vocabulary, TokenId unknown, absl::string_view prefix,
            size_t most_characters)
      : Model(std::move(vocabulary)),
        unknown_(unknown),
        prefix_(prefix),
        most_characters_(most_characters) {}

  absl::Status Tokenize(Piece word, std::vector<Token>& tokens) const override {
    const size_t before = tokens.size();
    if (IsTooLong(word) || !Cut(word, tokens)) {
      tokens.resize(before);
      tokens.push_back({unknown_, word.origin()});
    }
    return absl::OkStatus();
  }

 private:
  bool IsTooLong(Piece word) const {
    if (word.size() <= most_characters_) return false;
    size_t characters = 0;
    word.ForEach([&](char32_t, Origin) { ++characters; });
    return characters > most_characters_;
  }

  bool Cut(Piece word, std::vector<Token>& tokens) const {
    for (size_t at = 0; at < word.size();) {
      const auto match = vocabulary().trie().LongestPrefix(
          at == 0 ? absl::string_view() : prefix_, word.text().substr(at));
      if (!match) return false;
      tokens.push_back({match->value, word.OriginOf(at, at + match->size)});
      at += match->size;
    }
    return true;
  }

  const TokenId unknown_;
  const std::string prefix_;  // Of every token but a word's first.
  const size_t most_characters_;
};

}  // namespace

ModelOrError ReadWordPiece(const JsonValue& model) {
  INLAY_ASSIGN_OR_RETURN(Vocabulary vocabulary,
                         Vocabulary::Read(model["vocab"]));
  INLAY_ASSIGN_OR_RETURN(const TokenId unknown,
                         vocabulary.Require(model["unk_token"].String()));
  return std::make_unique<WordPiece>(
      std::move(vocabulary), unknown,
      model["continuing_subword_prefix"].String(kBertPrefix),
      model["max_input_chars_per_word"].Int(0, INT64_MAX, kBertWordCharacters));
}

ModelOrError MakeWordPiece(Vocabulary vocabulary, absl::string_view unknown) {
  INLAY_ASSIGN_OR_RETURN(const TokenId id, vocabulary.Require(unknown));
  return std::make_unique<WordPiece>(std::move(vocabulary), id, kBertPrefix,
                                     kBertWordCharacters);
}

}  // namespace inlay::text
