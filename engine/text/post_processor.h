// The last step of tokenising, which puts special tokens around a text or a
// pair: "[CLS] first [SEP] second [SEP]".
#ifndef ENGINE_TEXT_POST_PROCESSOR_H_
#define ENGINE_TEXT_POST_PROCESSOR_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/json/json.h"
#include "engine/text/vocabulary.h"

namespace inlay::text {

struct PostProcessor {
  // An error is left in its document.
  static PostProcessor Read(const JsonValue& step);
  static PostProcessor ForBert(TokenId first, TokenId separator);

  struct Slot {
    std::optional<TokenId> special;  // Or else a text's tokens,
    bool second = false;             // and whether it is the second's.
    int32_t type = 0;                // What a model gets as token_type_ids.
  };
  using Template = std::vector<Slot>;

  Template single = {{}};
  Template pair = {{}, {.second = true, .type = 1}};

  // Whether a token's origin leaves out the spaces at its ends,
  bool trims_origins = false;
  // except one that was added before the text.
  bool has_prefix_space = false;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_POST_PROCESSOR_H_
