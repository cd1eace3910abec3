// What a tokeniser is made of.
#ifndef ENGINE_TEXT_STEPS_H_
#define ENGINE_TEXT_STEPS_H_

#include <memory>

#include "engine/text/added_tokens.h"
#include "engine/text/decoder.h"
#include "engine/text/model.h"
#include "engine/text/normalizer.h"
#include "engine/text/post_processor.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/tokenizer.h"

namespace inlay::text {

struct Tokenizer::Steps {
  // Of one text. It may stop once it has more than `enough`.
  absl::StatusOr<std::vector<Token>> Tokenize(
      absl::string_view text, size_t enough,
      const AddedTokens::Filter& takes = {}) const;
  void TrimOrigins(absl::string_view text, std::vector<Token>& tokens) const;

  AddedTokens added_tokens;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const Model> model;
  PostProcessor post_processor;
  Decoder decoder;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_STEPS_H_
