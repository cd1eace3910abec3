#include "server/openai/completion_writer.h"

#include <algorithm>
#include <ctime>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "engine/tensor/kv_cache.h"
#include "server/http/event_stream.h"
#include "server/text_api/list_reply.h"

namespace inlay::openai {
namespace {

std::string LogprobJson(float logprob) {
  constexpr float kLeast = -9999;  // OpenAI's number for minus infinity.
  std::string text;
  AppendNumber(std::max(logprob, kLeast), text);
  return text;
}

// Without the brace that closes it.
std::string OpenCandidate(const Generated::Candidate& candidate) {
  const std::vector<int> bytes(
      reinterpret_cast<const uint8_t*>(candidate.bytes.data()),
      reinterpret_cast<const uint8_t*>(candidate.bytes.data()) +
          candidate.bytes.size());
  return absl::StrCat(R"({"token":)", JsonString(candidate.bytes),
                      R"(,"logprob":)", LogprobJson(candidate.logprob),
                      R"(,"bytes":[)", absl::StrJoin(bytes, ","), "]");
}

std::string ChatLogprobs(const Generated::Choice& choice) {
  std::vector<std::string> entries;
  for (const std::vector<Generated::Candidate>& token : choice.tokens) {
    std::vector<std::string> best;
    for (size_t i = 1; i < token.size(); ++i)
      best.push_back(OpenCandidate(token[i]) + "}");
    entries.push_back(absl::StrCat(OpenCandidate(token[0]),
                                   R"(,"top_logprobs":[)",
                                   absl::StrJoin(best, ","), "]}"));
  }
  return absl::StrCat(R"({"content":[)", absl::StrJoin(entries, ","), "]}");
}

// `offset` counts characters, and moves past these tokens.
std::string CompletionLogprobs(const Generated::Choice& choice,
                               int64_t& offset) {
  std::vector<std::string> tokens;
  std::vector<std::string> logprobs;
  std::vector<std::string> best;
  std::vector<int64_t> offsets;
  for (const std::vector<Generated::Candidate>& token : choice.tokens) {
    tokens.push_back(JsonString(token[0].bytes));
    logprobs.push_back(LogprobJson(token[0].logprob));
    offsets.push_back(offset);
    offset += std::ranges::count_if(
        token[0].bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    std::set<std::string> keys;
    std::vector<std::string> members;
    for (const auto& [bytes, logprob] : token) {
      if (const auto [key, is_new] = keys.insert(JsonString(bytes)); is_new)
        members.push_back(absl::StrCat(*key, ":", LogprobJson(logprob)));
    }
    best.push_back(absl::StrCat("{", absl::StrJoin(members, ","), "}"));
  }
  return absl::StrCat(R"({"tokens":[)", absl::StrJoin(tokens, ","),
                      R"(],"token_logprobs":[)", absl::StrJoin(logprobs, ","),
                      R"(],"top_logprobs":[)", absl::StrJoin(best, ","),
                      R"(],"text_offset":[)", absl::StrJoin(offsets, ","),
                      "]}");
}

// An exact count would let a client guess another's prompt a token at a time.
std::string UsageMember(const Usage& usage) {
  return absl::StrCat(R"(,"usage":{"prompt_tokens":)", usage.tokens,
                      R"(,"completion_tokens":)", usage.output_tokens,
                      R"(,"total_tokens":)", usage.tokens + usage.output_tokens,
                      R"(,"prompt_tokens_details":{"cached_tokens":)",
                      usage.cached_tokens / kKvBlockTokens * kKvBlockTokens,
                      "}}");
}

}  // namespace

CompletionWriter::CompletionWriter(CompletionForm form) : form_(form) {
  std::random_device random;
  head_ = absl::StrCat(R"({"id":")", form.is_chat ? "chatcmpl-" : "cmpl-");
  for (int i = 0; i < 3; ++i)
    absl::StrAppend(&head_, absl::Hex(random(), absl::kZeroPad8));
  absl::StrAppend(&head_, R"(","object":")",
                  !form.is_chat  ? "text_completion"
                  : form.streams ? "chat.completion.chunk"
                                 : "chat.completion",
                  R"(","created":)", std::time(nullptr));
}

std::string CompletionWriter::WriteChoice(size_t index,
                                          const Generated::Choice& choice) {
  const auto [offset, is_first] = offsets_.try_emplace(index);
  std::string text = absl::StrCat(R"({"index":)", index);
  if (form_.is_chat) {
    absl::StrAppend(&text, form_.streams ? R"(,"delta":{)" : R"(,"message":{)",
                    is_first ? R"("role":"assistant",)" : "", R"("content":)",
                    JsonString(choice.text), "}");
  } else {
    absl::StrAppend(&text, R"(,"text":)", JsonString(choice.text));
  }
  absl::StrAppend(
      &text, R"(,"logprobs":)",
      !form_.has_logprobs ? "null"
      : form_.is_chat     ? ChatLogprobs(choice)
                          : CompletionLogprobs(choice, offset->second),
      R"(,"finish_reason":)",
      choice.finish_reason.empty() ? "null" : JsonString(choice.finish_reason),
      "}");
  return text;
}

std::string CompletionWriter::operator()(const Generated& generated) {
  const std::string head =
      absl::StrCat(head_, R"(,"model":)", JsonString(generated.model.name),
                   R"(,"choices":[)");
  std::vector<std::string> choices;
  for (size_t i = 0; i < generated.choices.size(); ++i) {
    const auto& [text, reason, tokens] = generated.choices[i];
    if (!text.empty() || !reason.empty() || !tokens.empty())
      choices.push_back(WriteChoice(i, generated.choices[i]));
  }
  const std::string usage = UsageMember(generated.usage.value_or(Usage()));
  if (!form_.streams)
    return absl::StrCat(head, absl::StrJoin(choices, ","), "]", usage, "}");
  std::string events;
  for (const std::string& choice : choices) {
    AppendEvent(absl::StrCat(head, choice,
                             form_.streams_usage ? R"(],"usage":null})" : "]}"),
                events);
  }
  if (!generated.usage) return events;
  if (form_.streams_usage)
    AppendEvent(absl::StrCat(head, "]", usage, "}"), events);
  AppendEvent("[DONE]", events);
  return events;
}

}  // namespace inlay::openai
