#include "engine/text/added_tokens.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"

namespace inlay::text {

AddedToken AddedToken::Read(const JsonValue& token) {
  const bool special = token["special"].Bool(false);
  return {.content = std::string(token["content"].String()),
          .special = special,
          .normalized = token["normalized"].Bool(!special),
          .single_word = token["single_word"].Bool(false),
          .lstrip = token["lstrip"].Bool(false),
          .rstrip = token["rstrip"].Bool(false)};
}

absl::StatusOr<AddedTokens> AddedTokens::Of(std::vector<AddedToken> tokens,
                                            const Vocabulary& vocabulary,
                                            const Normalizer& normalizer,
                                            bool splits_special) {
  AddedTokens result;
  result.splits_special_ = splits_special;
  absl::flat_hash_map<std::string, TokenId> new_ids;
  for (AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    const auto next = static_cast<TokenId>(vocabulary.size() + new_ids.size());
    std::optional<TokenId> id = vocabulary.Find(token.content);
    if (!id) id = new_ids.try_emplace(token.content, next).first->second;
    if (token.normalized) {
      INLAY_ASSIGN_OR_RETURN(
          const AlignedText content,
          normalizer.Apply(AlignedText(token.content).piece()));
      token.content = std::string(content.piece().text());
    }
    if (token.content.size() > kMaxTokenBytes)
      return Invalid("token ", *id, " is over the limit of ", kMaxTokenBytes,
                     " bytes");
    result.tokens_[*id] = std::move(token);
  }
  std::vector<Trie::Entry> raw;
  std::vector<Trie::Entry> normalized;
  for (const auto& [id, token] : result.tokens_)
    (token.normalized ? normalized : raw).push_back({token.content, id});
  // Two may be normalised alike, and the map's order is not fixed.
  std::ranges::sort(normalized, std::greater(), &Trie::Entry::value);
  result.raw_ = Trie(std::move(raw));
  result.normalized_ = Trie(std::move(normalized));
  INLAY_ASSIGN_OR_RETURN(result.word_character_, Regex::Compile(R"(\w)"));
  return result;
}

const AddedToken* AddedTokens::Find(TokenId id) const {
  const auto found = tokens_.find(id);
  return found != tokens_.end() ? &found->second : nullptr;
}

bool AddedTokens::TouchesWord(absl::string_view text, size_t begin,
                              size_t end) const {
  std::string neighbours;
  if (begin > 0) AppendCharacter(PreviousCharacter(text, begin), neighbours);
  if (end < text.size()) AppendCharacter(NextCharacter(text, end), neighbours);
  bool found = false;
  word_character_
      .ForEachMatch(neighbours, [&](size_t, size_t) { return found = true; })
      .IgnoreError();  // It cannot backtrack.
  return found;
}

absl::Status AddedTokens::Split(
    Piece piece, bool normalized, const Filter& takes,
    std::vector<Token>& tokens,
    absl::FunctionRef<absl::Status(Piece)> on_text) const {
  const Trie& trie = normalized ? normalized_ : raw_;
  const absl::string_view text = piece.text();
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto match = trie.LongestPrefix("", text.substr(at));
    if (!match) {
      ++at;
      continue;
    }
    const AddedToken& token = tokens_.at(match->value);
    size_t begin = std::exchange(at, at + match->size);
    if (token.special && splits_special_) continue;
    if (token.single_word && TouchesWord(text, begin, at)) continue;
    if (const auto origin = piece.OriginOf(begin, at);
        takes && !takes(match->value, origin.begin, origin.end)) {
      at = begin + 1;  // The template's own may begin within it.
      continue;
    }
    if (token.lstrip)
      begin = done + EndOfNonSpace(text.substr(done, begin - done));
    if (token.rstrip) at += EndOfSpace(text.substr(at));
    if (done < begin) INLAY_RETURN_IF_ERROR(on_text(piece.Slice(done, begin)));
    tokens.push_back({match->value, piece.OriginOf(begin, at)});
    done = at;
  }
  if (done == text.size()) return absl::OkStatus();
  return on_text(piece.Slice(done, text.size()));
}

}  // namespace inlay::text
