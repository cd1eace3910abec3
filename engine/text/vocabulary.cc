#include "engine/text/vocabulary.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay::text {

absl::StatusOr<Vocabulary> Vocabulary::Of(std::vector<Trie::Entry> tokens) {
  if (tokens.empty()) return Invalid("the vocabulary is empty");
  if (tokens.size() > kMaxTokenId)
    return Invalid("the vocabulary has over ", kMaxTokenId, " tokens");
  Vocabulary vocabulary;
  for (const auto& [token, id] : tokens) {
    if (token.size() > kMaxTokenBytes)
      return Invalid("token ", id, " is over the limit of ", kMaxTokenBytes,
                     " bytes");
    if (id >= std::ssize(vocabulary.texts_)) vocabulary.texts_.resize(id + 1);
    vocabulary.texts_[id] = std::string(token);
  }
  vocabulary.size_ = static_cast<TokenId>(tokens.size());
  vocabulary.trie_ = Trie(std::move(tokens));
  return vocabulary;
}

absl::StatusOr<Vocabulary> Vocabulary::Read(const JsonValue& ids) {
  std::vector<Trie::Entry> tokens;
  for (const auto& [token, id] : ids.Members())
    tokens.push_back({token, static_cast<TokenId>(id.Int(0, kMaxTokenId))});
  return Of(std::move(tokens));
}

absl::StatusOr<TokenId> Vocabulary::Require(absl::string_view token) const {
  if (const std::optional<TokenId> id = Find(token)) return *id;
  return Invalid("the vocabulary lacks the token ", Quote(token));
}

absl::string_view Vocabulary::TextOf(int64_t id) const {
  if (id < 0 || id >= std::ssize(texts_)) return {};
  return texts_[id];
}

bool Vocabulary::SpellInBytes(absl::string_view text,
                              std::vector<TokenId>& ids) const {
  const size_t before = ids.size();
  for (const unsigned char byte : text) {
    const std::optional<TokenId> id = Find(absl::StrFormat("<0x%02X>", byte));
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

int64_t Vocabulary::bytes() const {
  return trie_.bytes() +
         static_cast<int64_t>(texts_.capacity() * sizeof(std::string));
}

}  // namespace inlay::text
