// Turns a chat's messages into a model's prompt.
#ifndef ENGINE_GENERATION_CHAT_TEMPLATE_H_
#define ENGINE_GENERATION_CHAT_TEMPLATE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/formats/hugging_face/generation_settings.h"
#include "engine/jinja/template.h"
#include "engine/text/tokenizer.h"

namespace inlay::generation {

struct Message {
  absl::string_view role;
  absl::string_view content;
};

// Immutable, and so thread-safe.
class ChatTemplate {
 public:
  static constexpr size_t kMaxMessages = 4096;

  static absl::StatusOr<ChatTemplate> Of(const GenerationSettings& settings,
                                         const text::Tokenizer& tokenizer);

  // It ends where the assistant's reply begins. What users type is ordinary
  // text, even if it spells a special token, or one that the template writes.
  // `flags` are further variables of the template's, such as enable_thinking.
  absl::StatusOr<std::vector<int32_t>> Encode(
      absl::Span<const Message> messages,
      const std::map<std::string, bool>& flags) const;

 private:
  ChatTemplate(jinja::Template parsed, GenerationSettings settings,
               text::Tokenizer tokenizer)
      : template_(std::move(parsed)),
        settings_(std::move(settings)),
        tokenizer_(std::move(tokenizer)) {}

  // Of an added token: whether only the template may write it.
  bool IsMarkup(int32_t id) const;

  jinja::Template template_;
  GenerationSettings settings_;
  text::Tokenizer tokenizer_;
};

}  // namespace inlay::generation

#endif  // ENGINE_GENERATION_CHAT_TEMPLATE_H_
