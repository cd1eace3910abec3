// Unigram, of SentencePiece, cuts a word into the tokens whose scores have the
// highest sum.
#include <algorithm>
#include <optional>

#include "engine/tensor/status.h"
#include "engine/text/model.h"

namespace inlay::text {
namespace {

// SentencePiece scores an unknown character this much below its worst token.
constexpr double kUnknownPenalty = 10;

class Unigram final : public Model {
 public:
  Unigram(Vocabulary vocabulary, std::vector<double> scores, TokenId unknown,
          bool byte_fallback)
      : Model(std::move(vocabulary)),
        scores_(std::move(scores)),
        unknown_(unknown),
        unknown_score_(std::ranges::min(scores_) - kUnknownPenalty),
        byte_fallback_(byte_fallback) {}

  absl::Status Tokenize(Piece word, std::vector<Token>& tokens) const override {
    const Paths paths = BestPaths(word.text());
    const auto first = std::ssize(tokens);
    // From the end of the word to its start.
    for (size_t end = word.size(); end > 0;) {
      size_t begin = paths[end].begin;
      if (paths[end].id != unknown_) {
        tokens.push_back({paths[end].id, word.OriginOf(begin, end)});
      } else {
        while (begin > 0 && paths[begin].id == unknown_)
          begin = paths[begin].begin;
        INLAY_RETURN_IF_ERROR(AddUnknown(word.Slice(begin, end), tokens));
      }
      end = begin;
    }
    std::reverse(tokens.begin() + first, tokens.end());
    return absl::OkStatus();
  }

  int64_t bytes() const override {
    return Model::bytes() +
           static_cast<int64_t>(scores_.capacity() * sizeof(double));
  }

 private:
  static constexpr uint32_t kUnreached = UINT32_MAX;

  // The best way to cut the text before some byte, by its last token.
  struct Path {
    double score = 0;
    uint32_t begin = kUnreached;
    TokenId id = 0;
  };
  using Paths = absl::InlinedVector<Path, 32>;

  // Viterbi's algorithm.
  Paths BestPaths(absl::string_view text) const {
    Paths paths(text.size() + 1);
    for (size_t next = 0; next < text.size();) {
      const auto begin = static_cast<uint32_t>(next);
      NextCharacter(text, next);
      const auto offer = [&](size_t end, TokenId id, double score) {
        score += paths[begin].score;
        if (paths[end].begin == kUnreached || score > paths[end].score)
          paths[end] = {score, begin, id};
      };
      bool is_known = false;
      vocabulary().trie().ForEachPrefix(
          "", text.substr(begin), [&](Trie::Match match) {
            offer(begin + match.size, match.value, scores_[match.value]);
            is_known |= begin + match.size == next;
          });
      if (!is_known) offer(next, unknown_, unknown_score_);
    }
    return paths;
  }

  // For a run of unknown characters, last token first.
  absl::Status AddUnknown(Piece run, std::vector<Token>& tokens) const {
    std::vector<TokenId> ids;
    if (const std::optional<TokenId> id = vocabulary().Find(run.text())) {
      ids = {*id};
    } else if (!byte_fallback_ || !vocabulary().SpellInBytes(run.text(), ids)) {
      if (unknown_ < 0)
        return Invalid("it has a character for which the model has no token");
      ids = {unknown_};
    }
    for (auto id = ids.rbegin(); id != ids.rend(); ++id)
      tokens.push_back({*id, run.origin()});
    return absl::OkStatus();
  }

  const std::vector<double> scores_;  // By id.
  const TokenId unknown_;             // Or -1.
  const double unknown_score_;
  const bool byte_fallback_;
};

}  // namespace

ModelOrError ReadUnigram(const JsonValue& model) {
  std::vector<Trie::Entry> tokens;
  std::vector<double> scores;
  for (const JsonValue& entry : model["vocab"].Items()) {
    const std::vector<JsonValue> pair = entry.Items();
    if (pair.size() != 2) {
      entry.Expected("a token and its score");
      break;
    }
    tokens.push_back({pair[0].String(), static_cast<TokenId>(tokens.size())});
    scores.push_back(pair[1].Number());
  }
  INLAY_ASSIGN_OR_RETURN(Vocabulary vocabulary,
                         Vocabulary::Of(std::move(tokens)));
  const int64_t unknown = model["unk_id"].Int(0, vocabulary.size() - 1, -1);
  return std::make_unique<Unigram>(std::move(vocabulary), std::move(scores),
                                   unknown, model["byte_fallback"].Bool(false));
}

}  // namespace inlay::text
