#include "engine/generation/chat_template.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "engine/text/unicode.h"

namespace inlay::generation {
namespace {

absl::StatusOr<jinja::List> ListOfMessages(absl::Span<const Message> messages) {
  if (messages.empty() || messages.size() > ChatTemplate::kMaxMessages)
    return Invalid("expected from 1 to ", ChatTemplate::kMaxMessages,
                   " messages, got ", messages.size());
  size_t bytes = 0;
  jinja::List list;
  for (auto [role, content] : messages) {
    const std::string place = absl::StrCat("message ", list.size());
    if (role == "developer") role = "system";
    if (role != "system" && role != "user" && role != "assistant")
      return Invalid(place, ": expected the role system, developer, user or ",
                     "assistant, got ", Quote(role));
    if ((bytes += content.size()) > text::Tokenizer::kMaxTextBytes)
      return Invalid("the messages are over the limit of ",
                     text::Tokenizer::kMaxTextBytes, " bytes");
    if (const absl::Status valid = text::Tokenizer::Check(content); !valid.ok())
      return Annotate(valid, place);
    list.emplace_back(
        jinja::Dict{{"role", jinja::TextOf(role)},
                    {"content", jinja::TextOf(content, jinja::kFromUser)}});
  }
  return list;
}

}  // namespace

absl::StatusOr<ChatTemplate> ChatTemplate::Of(
    const GenerationSettings& settings, const text::Tokenizer& tokenizer) {
  if (settings.chat_template.empty())
    return Invalid(
        "its folder has no chat template; send a plain prompt, as to "
        "/v1/completions");
  const auto parsed = jinja::Template::Parse(settings.chat_template);
  if (!parsed.ok()) return Annotate(parsed.status(), "its chat template");
  return ChatTemplate(*parsed, settings, tokenizer);
}

absl::StatusOr<std::vector<int32_t>> ChatTemplate::Encode(
    absl::Span<const Message> messages,
    const std::map<std::string, bool>& flags) const {
  INLAY_ASSIGN_OR_RETURN(jinja::List list, ListOfMessages(messages));
  jinja::Dict variables = {{"messages", std::move(list)},
                           {"add_generation_prompt", true},
                           {"tools", jinja::Value::None()},
                           {"documents", jinja::Value::None()}};
  for (const auto& [name, token] : settings_.special_tokens)
    variables.emplace_back(name, jinja::TextOf(token));
  for (const auto& [name, flag] : flags) {
    if (std::ranges::count(variables, name, &jinja::Dict::value_type::first) !=
        0)
      return Invalid("the template's variable ", Quote(name), " cannot be set");
    variables.emplace_back(name, flag);
  }
  // Enough for each message to take a hundred steps, and be copied as often.
  size_t work = 0;
  for (const Message& message : messages)
    work += 128 * jinja::Budget::kStep + 32 * message.content.size();
  const absl::StatusOr<jinja::Text> rendered =
      template_.Render(std::move(variables), work);
  if (!rendered.ok()) return Annotate(rendered.status(), "its chat template");

  std::string prompt;
  std::vector<bool> is_typed;  // Of each byte.
  for (const char32_t c : *rendered) {
    if (prompt.size() > text::Tokenizer::kMaxTextBytes) break;
    text::AppendCharacter(c & ~jinja::kFromUser, prompt);
    is_typed.resize(prompt.size(), (c & jinja::kFromUser) != 0);
  }
  absl::flat_hash_map<int32_t, bool> is_markup;
  std::map<size_t, int32_t> declined;  // By where each begins.
  const auto takes_added = [&](int32_t id, size_t begin, size_t end) {
    const auto [known, is_new] = is_markup.try_emplace(id);
    if (is_new) known->second = IsMarkup(id);
    size_t at = begin;
    while (at < end && !is_typed[at]) ++at;
    if (at >= end || !known->second) return true;
    declined.emplace(begin, id);
    return false;
  };
  const absl::StatusOr<text::Encoding> encoding = tokenizer_.Encode(
      prompt, {}, {.adds_special_tokens = false, .takes_added = takes_added});
  if (!encoding.ok()) return Annotate(encoding.status(), "the prompt");
  // Some vocabularies have such a token as a word too.
  for (const text::EncodedToken& token : encoding->tokens) {
    const auto found = declined.find(token.begin);
    if (found != declined.end() && found->second == token.id) {
      return Invalid("a message has ", Quote(tokenizer_.TextOf(token.id)),
                     ", which this model's tokeniser cannot read as text");
    }
  }
  return encoding->Ids();
}

// A template may put a marker together, as '<|' + role + '|>'.
bool ChatTemplate::IsMarkup(int32_t id) const {
  const absl::string_view token = tokenizer_.TextOf(id);
  return tokenizer_.IsSpecial(id) || token.find_first_of("<[") != token.npos ||
         (!absl::StripAsciiWhitespace(token).empty() &&
          absl::StrContains(settings_.chat_template, token));
}

}  // namespace inlay::generation
