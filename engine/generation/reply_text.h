// Turns a reply's tokens into text as they come. It holds back a part of a
// character, and what may be the start of a stop string.
#ifndef ENGINE_GENERATION_REPLY_TEXT_H_
#define ENGINE_GENERATION_REPLY_TEXT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/text/tokenizer.h"

namespace inlay::generation {

class ReplyText {
 public:
  // The first two must outlive this. No stop string is empty. If the reply
  // continues a text, `before` is that text's tokens, so that a space between
  // them is kept.
  ReplyText(const text::Tokenizer& tokenizer,
            absl::Span<const std::string> stops,
            absl::Span<const int32_t> before);

  // A special token has no text.
  absl::Status Add(int32_t id);
  // No token follows, so nothing is held back any more.
  absl::Status Finish();

  // Whether it has come to a stop string, which is left out.
  bool stopped() const { return stopped_; }
  // What is certain, and has not been taken yet.
  std::string Take();

 private:
  absl::Status Decode(bool is_last);
  void Append(absl::string_view text);

  const text::Tokenizer& tokenizer_;
  const absl::Span<const std::string> stops_;
  // A token's text may depend on its neighbours. So each is decoded after the
  // first `context_` of these, whose text has been given.
  std::vector<int32_t> window_;
  size_t context_ = 0;
  std::string text_;
  bool stopped_ = false;
  bool finished_ = false;
};

}  // namespace inlay::generation

#endif  // ENGINE_GENERATION_REPLY_TEXT_H_
