// The input is a chat template. Whatever parses is rendered with a short chat.
#include "engine/jinja/template.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {

void Fuzz(absl::string_view input) {
  const auto parsed = jinja::Template::Parse(input);
  if (!parsed.ok()) return RequireClear(parsed.status());
  jinja::List messages;
  for (const char* role : {"system", "user", "assistant"}) {
    messages.emplace_back(jinja::Dict{
        {"role", jinja::TextOf(role)},
        {"content", jinja::TextOf(" a, {{b}}\n", jinja::kFromUser)}});
  }
  const auto text = parsed->Render({{"messages", messages}});
  if (!text.ok()) return RequireClear(text.status());
}

}  // namespace inlay
