#include "server/model/text_model.h"

#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<std::string> TextModel::Prompt(
    const std::optional<std::string>& name) const {
  if (!name) return settings.default_prompt;
  const auto found = settings.prompts.find(*name);
  if (found != settings.prompts.end()) return found->second;
  const std::string known = absl::StrJoin(
      settings.prompts, ", ", [](std::string* text, const auto& prompt) {
        *text += Quote(prompt.first);
      });
  return Invalid("it has no prompt named ", Quote(*name), "; it has ",
                 known.empty() ? "none" : known);
}

absl::Status CheckTextLimits(int64_t texts, int64_t bytes) {
  if (texts < 1 || texts > kMaxTexts)
    return Invalid("expected from 1 to ", kMaxTexts, " texts, got ", texts);
  if (bytes <= kMaxRequestTextBytes) return absl::OkStatus();
  return Invalid("the texts have ", bytes, " bytes in all, but the limit is ",
                 kMaxRequestTextBytes, "; send fewer at a time");
}

}  // namespace inlay
