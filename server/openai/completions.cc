#include "server/openai/completions.h"

#include <algorithm>
#include <deque>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/openai/completion_writer.h"

namespace inlay::openai {
namespace {

// They do not change the answer, or are read apart.
constexpr absl::string_view kOwnMembers[] = {"max_completion_tokens",
                                             "max_tokens",
                                             "metadata",
                                             "model",
                                             "parallel_tool_calls",
                                             "prediction",
                                             "prompt_cache_key",
                                             "prompt_cache_retention",
                                             "safety_identifier",
                                             "service_tier",
                                             "store",
                                             "stream",
                                             "stream_options",
                                             "user"};

// Whether it is a setting that is not implemented, but asks for nothing.
bool IsNeutral(absl::string_view name, const JsonValue& value) {
  if (name == "tools" || name == "functions") return value.Items().empty();
  if (name == "tool_choice" || name == "function_call")
    return value.is_string() && value.String() != "required";
  if (name == "response_format") return value["type"].String("text") == "text";
  if (name == "modalities")
    return std::ranges::all_of(value.Items(), [](const JsonValue& modality) {
      return modality.String() == "text";
    });
  if (name == "echo") return !value.Bool(false);
  if (name == "suffix") return value.String("").empty();
  return name == "best_of" && value.Number(1) == 1;
}

// Takes all the members but `own`. The model refuses any that it does not know.
GenerateQuery ReadCommon(const JsonValue& body, CompletionForm form,
                         std::initializer_list<absl::string_view> own) {
  GenerateQuery query{.streams = body["stream"].Bool(false)};
  for (const auto& [name, value] : body.Members()) {
    if (std::ranges::count(kOwnMembers, name) == 0 &&
        std::ranges::count(own, name) == 0 && !IsNeutral(name, value))
      query.Take(name, value);
  }
  const JsonValue most = body["max_completion_tokens"].exists()
                             ? body["max_completion_tokens"]
                             : body["max_tokens"];
  constexpr int64_t kUsualCompletionTokens = 16;
  query.parameters.emplace_back(
      "max_tokens",
      most.Int(1, INT64_MAX,
               form.is_chat ? INT64_MAX : kUsualCompletionTokens));
  form.streams = query.streams;
  form.streams_usage = body["stream_options"]["include_usage"].Bool(false);
  query.write = CompletionWriter(form);
  return query;
}

// Parts are joined by line breaks.
std::string ReadContent(const JsonValue& content) {
  if (!content.is_list()) return std::string(content.String());
  std::string text;
  const char* separator = "";
  for (const JsonValue& part : content.Items()) {
    if (const absl::string_view type = part["type"].String(); type != "text")
      part.Fail(Invalid("only text is supported, not ", Quote(type)));
    absl::StrAppend(&text, std::exchange(separator, "\n"),
                    part["text"].String());
  }
  return text;
}

Tensor ReadIdRows(const JsonValue& prompt) {
  std::vector<JsonValue> rows = prompt.Items();
  if (rows[0].is_number()) rows = {prompt};
  if (std::ssize(rows) > kMaxChoices) {
    prompt.Expected(absl::StrCat("at most ", kMaxChoices, " prompts"));
    return {};
  }
  size_t width = 0;
  for (const JsonValue& row : rows) width = std::max(width, row.Items().size());
  constexpr size_t kMaxPadded = 4 << 20;
  if (rows.size() * width > kMaxPadded) {
    prompt.Expected(absl::StrCat("at most ", kMaxPadded, " ids, once padded"));
    return {};
  }
  std::vector<int32_t> ids(rows.size() * width, -1);
  for (size_t i = 0; i < rows.size(); ++i) {
    size_t at = i * width;
    for (const JsonValue& id : rows[i].Items())
      ids[at++] = static_cast<int32_t>(id.Int(0, INT32_MAX));
  }
  return Tensor::Of<int32_t>({std::ssize(rows), static_cast<int64_t>(width)},
                             ids);
}

}  // namespace

GenerateQuery ReadChat(const JsonValue& body) {
  constexpr int64_t kMaxTopLogprobs = 20;
  const bool has_logprobs = body["logprobs"].Bool(false);
  GenerateQuery query = ReadCommon(
      body, {.is_chat = true, .has_logprobs = has_logprobs},
      {"chat_template_kwargs", "logprobs", "messages", "top_logprobs"});
  const int64_t top = body["top_logprobs"].Int(0, kMaxTopLogprobs, 0);
  if (has_logprobs) query.parameters.emplace_back("logprobs", top);
  if (top > 0 && !has_logprobs)
    body["logprobs"].Expected("true, with top_logprobs");
  for (const auto& [name, flag] : body["chat_template_kwargs"].Members())
    query.Take(absl::StrCat(kTemplateFlagPrefix, name), flag);

  if (!body["messages"].is_list()) body["messages"].Expected("a list");
  std::deque<std::string> contents;
  std::vector<absl::string_view> strings;
  for (const JsonValue& message : body["messages"].Items()) {
    if (!message["tool_calls"].Items().empty() ||
        message["function_call"].exists())
      message.Fail(Invalid("tool_calls are not implemented"));
    strings.push_back(message["role"].String());
    strings.emplace_back(
        contents.emplace_back(ReadContent(message["content"])));
  }
  query.AddStrings(kMessagesInput, strings, /*columns=*/2);
  return query;
}

GenerateQuery ReadCompletion(const JsonValue& body) {
  GenerateQuery query =
      ReadCommon(body, {.has_logprobs = body["logprobs"].exists()}, {"prompt"});
  const JsonValue prompt = body["prompt"];
  const std::vector<JsonValue> items =
      prompt.is_list() ? prompt.Items() : std::vector{prompt};
  if (items.empty()) {
    prompt.Expected("text, or token ids");
  } else if (prompt.is_list() && !items[0].is_string()) {
    query.inputs.push_back({kPromptIdsInput, ReadIdRows(prompt)});
  } else {
    std::vector<absl::string_view> texts(items.size());
    std::ranges::transform(items, texts.begin(),
                           [](const JsonValue& item) { return item.String(); });
    query.AddStrings(kPromptsInput, texts);
  }
  return query;
}

}  // namespace inlay::openai
