// What the tokenizers package calls a model: the step that cuts a word into
// tokens.
#ifndef ENGINE_TEXT_MODEL_H_
#define ENGINE_TEXT_MODEL_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/json/json.h"
#include "engine/text/vocabulary.h"

namespace inlay::text {

// Immutable, and so thread-safe.
class Model {
 public:
  explicit Model(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  virtual ~Model() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }

  // Appends the tokens of `word`, which is not empty.
  virtual absl::Status Tokenize(Piece word,
                                std::vector<Token>& tokens) const = 0;

  virtual int64_t bytes() const { return vocabulary_.bytes(); }

 private:
  const Vocabulary vocabulary_;
};

using ModelOrError = absl::StatusOr<std::unique_ptr<const Model>>;

// Each takes the "model" of tokenizer.json, and may also leave an error in that
// document.
ModelOrError ReadWordPiece(const JsonValue& model);
ModelOrError ReadBpe(const JsonValue& model);
ModelOrError ReadUnigram(const JsonValue& model);

// With BERT's settings.
ModelOrError MakeWordPiece(Vocabulary vocabulary, absl::string_view unknown);

}  // namespace inlay::text

#endif  // ENGINE_TEXT_MODEL_H_
