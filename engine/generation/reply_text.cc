#include "engine/generation/reply_text.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "engine/tensor/status.h"
#include "engine/text/unicode.h"

namespace inlay::generation {

ReplyText::ReplyText(const text::Tokenizer& tokenizer,
                     absl::Span<const std::string> stops,
                     absl::Span<const int32_t> before)
    : tokenizer_(tokenizer), stops_(stops) {
  if (before.empty()) return;
  const std::string last = tokenizer.Decode({before.back()}, true).value_or("");
  if (tokenizer.IsSpecial(before.back()) ||
      tokenizer.TextOf(before.back()).empty() ||
      absl::StrContains(last, text::kReplacementUtf8))
    return;
  window_ = {before.back()};
  context_ = 1;
}

absl::Status ReplyText::Add(int32_t id) {
  // A model may have more logits than its tokeniser has tokens.
  if (tokenizer_.IsSpecial(id) || tokenizer_.TextOf(id).empty())
    return absl::OkStatus();
  // A run of bytes that make no character would otherwise cost ever more.
  constexpr size_t kMostHeld = 256;
  window_.push_back(id);
  return Decode(/*is_last=*/window_.size() - context_ >= kMostHeld);
}

absl::Status ReplyText::Finish() {
  finished_ = true;
  return stopped_ ? absl::OkStatus() : Decode(/*is_last=*/true);
}

absl::Status ReplyText::Decode(bool is_last) {
  const absl::Span<const int32_t> window = window_;
  INLAY_ASSIGN_OR_RETURN(std::string text, tokenizer_.Decode(window, true));
  if (!is_last && text.ends_with(text::kReplacementUtf8))
    return absl::OkStatus();
  INLAY_ASSIGN_OR_RETURN(const std::string given,
                         tokenizer_.Decode(window.first(context_), true));
  if (text.starts_with(given)) {
    text.erase(0, given.size());
  } else {
    INLAY_ASSIGN_OR_RETURN(text,
                           tokenizer_.Decode(window.subspan(context_), true));
  }
  window_.erase(window_.begin(),
                window_.begin() + static_cast<std::ptrdiff_t>(context_));
  context_ = window_.size();
  Append(text);
  return absl::OkStatus();
}

void ReplyText::Append(absl::string_view text) {
  const size_t old = text_.size();
  text_.append(text.data(), text.size());
  size_t end = std::string::npos;
  for (const std::string& stop : stops_)
    end = std::min(end, text_.find(stop, old - std::min(old, stop.size())));
  stopped_ = end != std::string::npos;
  if (stopped_) text_.resize(end);
}

std::string ReplyText::Take() {
  size_t held = 0;
  for (const absl::string_view stop : stops_) {
    for (size_t count = std::min(stop.size(), text_.size());
         count > held && !stopped_ && !finished_; --count) {
      if (absl::EndsWith(text_, stop.substr(0, count))) held = count;
    }
  }
  std::string certain = text_.substr(0, text_.size() - held);
  text_.erase(0, certain.size());
  return certain;
}

}  // namespace inlay::generation
