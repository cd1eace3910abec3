#include "server/backends/text_batch.h"

#include <optional>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/backends/items.h"

namespace inlay {

absl::Status TextBatch::Read(absl::Span<const NamedTensor> inputs,
                             const std::string& name,
                             const ModelParameters& parameters) {
  int64_t bytes = 0;
  for (const NamedTensor& input : inputs) {
    std::vector<absl::string_view>& list = input.name == name ? texts_ : pairs_;
    if (!list.empty())
      return Invalid("input ", Quote(input.name), " is given twice");
    const absl::Status fits = CheckTextLimits(input.tensor.size(), 0);
    auto texts = fits.ok() ? ItemsOf(input.tensor, kMaxTexts) : fits;
    if (!texts.ok())
      return Annotate(texts.status(), "input " + Quote(input.name));
    list = *std::move(texts);
    for (const absl::string_view text : list) bytes += std::ssize(text);
  }
  if (texts_.empty()) return Invalid("input ", Quote(name), " is missing");
  if (!pairs_.empty() && pairs_.size() != texts_.size()) {
    return Invalid("expected ", texts_.size(), " texts in ",
                   Quote(inputs[inputs[0].name == name ? 1 : 0].name),
                   ", as in ", Quote(name), ", got ", pairs_.size());
  }
  INLAY_RETURN_IF_ERROR(CheckTextLimits(std::ssize(texts_), bytes));
  for (size_t i = 0; i < texts_.size(); ++i) {
    absl::Status status = text::Tokenizer::Check(texts_[i]);
    if (!pairs_.empty()) status.Update(text::Tokenizer::Check(pairs_[i]));
    if (!status.ok()) return Annotate(status, absl::StrCat("text ", i));
  }
  INLAY_ASSIGN_OR_RETURN(options_, TextOptions::Of(model_, parameters));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<text::EncodedToken>> TextBatch::Encode(
    size_t index) {
  INLAY_ASSIGN_OR_RETURN(
      text::Encoding encoding,
      model_.tokenizer.value().Encode(
          absl::StrCat(options_.prompt, texts_[index]),
          pairs_.empty() ? std::nullopt : std::optional(pairs_[index]),
          options_.encoding));
  if (encoding.truncated && !options_.may_truncate) {
    return Invalid("it has more than the model's limit of ",
                   options_.encoding.max_tokens, " tokens, and ",
                   Quote(kTruncate), " is false");
  }
  tokens_ += std::ssize(encoding.tokens);
  truncated_texts_ += encoding.truncated ? 1 : 0;
  return std::move(encoding.tokens);
}

}  // namespace inlay
