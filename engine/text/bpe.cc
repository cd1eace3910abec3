// Byte-pair encoding starts from a word's characters, and keeps merging the
// neighbours whose merge was learnt first.
#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "engine/text/model.h"

namespace inlay::text {
namespace {

class Bpe final : public Model {
 public:
  Bpe(Vocabulary vocabulary, const JsonValue& model)
      : Model(std::move(vocabulary)),
        prefix_(model["continuing_subword_prefix"].String("")),
        suffix_(model["end_of_word_suffix"].String("")),
        fuses_unknowns_(model["fuse_unk"].Bool(false)),
        byte_fallback_(model["byte_fallback"].Bool(false)),
        prefers_whole_words_(model["ignore_merges"].Bool(false)) {
    if (model["dropout"].Number(0) != 0)
      model["dropout"].Fail(Unsupported("random tokens are not supported"));
    // Byte-level files may name one that they lack, and never need it.
    if (model["unk_token"].exists())
      unknown_ = this->vocabulary().Require(model["unk_token"].String());
    uint32_t rank = 0;
    for (const JsonValue& merge : model["merges"].Items())
      merge.Fail(AddMerge(merge, rank++));
  }

  absl::Status Tokenize(Piece word, std::vector<Token>& tokens) const override {
    if (prefers_whole_words_) {
      if (const std::optional<TokenId> id = vocabulary().Find(word.text())) {
        tokens.push_back({*id, word.origin()});
        return absl::OkStatus();
      }
    }
    Symbols symbols;
    INLAY_RETURN_IF_ERROR(Spell(word, symbols));
    MergeAll(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.token.id != kMerged) tokens.push_back(symbol.token);
    }
    return absl::OkStatus();
  }

  int64_t bytes() const override {
    return Model::bytes() + static_cast<int64_t>(merges_.capacity() *
                                                 sizeof(Merges::value_type));
  }

 private:
  static constexpr TokenId kMerged = -1;  // Into the symbol before it.
  static constexpr size_t kUsualSymbols = 32;

  struct Merge {
    uint32_t rank;
    TokenId result;
  };
  using Merges = absl::flat_hash_map<std::pair<TokenId, TokenId>, Merge>;

  // A linked list, whose ends point outside it.
  struct Symbol {
    Token token;
    uint32_t previous;
    uint32_t next;
  };
  using Symbols = absl::InlinedVector<Symbol, kUsualSymbols>;

  // Older files write a merge as one string, with a space in it.
  absl::Status AddMerge(const JsonValue& merge, uint32_t rank) {
    std::vector<absl::string_view> pair;
    if (merge.is_string()) {
      if (absl::StartsWith(merge.String(), "#version")) return absl::OkStatus();
      pair = absl::StrSplit(merge.String(), ' ');
    } else {
      for (const JsonValue& token : merge.Items())
        pair.push_back(token.String());
    }
    if (pair.size() != 2 || pair[1].size() < prefix_.size())
      return Invalid("expected two tokens");
    INLAY_ASSIGN_OR_RETURN(const TokenId left, vocabulary().Require(pair[0]));
    INLAY_ASSIGN_OR_RETURN(const TokenId right, vocabulary().Require(pair[1]));
    INLAY_ASSIGN_OR_RETURN(const TokenId result,
                           vocabulary().Require(absl::StrCat(
                               pair[0], pair[1].substr(prefix_.size()))));
    merges_[{left, right}] = {rank, result};
    return absl::OkStatus();
  }

  // A symbol for each character. With no token for the unknown, those that the
  // vocabulary lacks are dropped.
  absl::Status Spell(Piece word, Symbols& symbols) const {
    const auto add = [&](Token token) {
      const auto place = static_cast<uint32_t>(symbols.size());
      symbols.push_back({token, place - 1, place + 1});
    };
    std::optional<Token> unknown;  // It waits for the next known character.
    std::string text;
    std::vector<TokenId> bytes;
    for (size_t end = 0; end < word.size();) {
      const size_t begin = end;
      NextCharacter(word.text(), end);
      const Origin origin = word.OriginOf(begin, end);
      text.clear();
      if (begin > 0) text += prefix_;
      text.append(word.text().data() + begin, end - begin);
      if (end == word.size()) text += suffix_;
      if (const std::optional<TokenId> id = vocabulary().Find(text)) {
        if (unknown) add(*unknown);
        unknown.reset();
        add({*id, origin});
      } else if (byte_fallback_ && vocabulary().SpellInBytes(text, bytes)) {
        for (const TokenId byte : bytes) add({byte, origin});
        bytes.clear();
      } else if (unknown && fuses_unknowns_) {
        unknown->origin.end = origin.end;
      } else if (unknown_) {
        INLAY_RETURN_IF_ERROR(unknown_->status());
        if (unknown) add(*unknown);
        unknown = {**unknown_, origin};
      }
    }
    if (unknown) add(*unknown);
    return absl::OkStatus();
  }

  // Of a symbol and the next. Null if there is none.
  const Merge* MergeAt(const Symbols& symbols, uint32_t place) const {
    if (place >= symbols.size() || symbols[place].next >= symbols.size())
      return nullptr;
    const auto found = merges_.find(std::pair(
        symbols[place].token.id, symbols[symbols[place].next].token.id));
    return found != merges_.end() ? &found->second : nullptr;
  }

  void MergeAll(Symbols& symbols) const {
    // A heap of ranks, each above its place. Entries go stale as their symbols
    // change.
    absl::InlinedVector<uint64_t, kUsualSymbols> heap;
    const auto offer = [&](uint32_t place) {
      const Merge* merge = MergeAt(symbols, place);
      if (merge == nullptr) return;
      heap.push_back(uint64_t{merge->rank} << 32 | place);
      std::ranges::push_heap(heap, std::greater());
    };
    for (uint32_t place = 0; place < symbols.size(); ++place) offer(place);
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater());
      const uint32_t rank = heap.back() >> 32;
      const auto place = static_cast<uint32_t>(heap.back());
      heap.pop_back();
      const Merge* merge = MergeAt(symbols, place);
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& left = symbols[place];
      Symbol& right = symbols[left.next];
      left.token.id = merge->result;
      left.token.origin.end = right.token.origin.end;
      left.next = right.next;
      right.token.id = kMerged;
      if (left.next < symbols.size()) symbols[left.next].previous = place;
      offer(left.previous);
      offer(place);
    }
  }

  const std::string prefix_;  // Of every token but a word's first.
  const std::string suffix_;  // Of its last.
  const bool fuses_unknowns_;
  const bool byte_fallback_;
  const bool prefers_whole_words_;
  std::optional<absl::StatusOr<TokenId>> unknown_;
  Merges merges_;
};

}  // namespace

ModelOrError ReadBpe(const JsonValue& model) {
  INLAY_ASSIGN_OR_RETURN(Vocabulary vocabulary,
                         Vocabulary::Read(model["vocab"]));
  return std::make_unique<Bpe>(std::move(vocabulary), model);
}

}  // namespace inlay::text
