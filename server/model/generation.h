// The tensors and parameters of a model that generates text.
// docs/generation.md describes them.
#ifndef SERVER_MODEL_GENERATION_H_
#define SERVER_MODEL_GENERATION_H_

#include <cstdint>

namespace inlay {

// A request has one of the first three.
inline constexpr char kPromptsInput[] = "text_input";    // Strings [prompts].
inline constexpr char kPromptIdsInput[] = "prompt_ids";  // Padded with -1.
inline constexpr char kMessagesInput[] = "messages";  // A role and a content.
inline constexpr char kStopInput[] = "stop";
inline constexpr char kLogitBiasInput[] = "logit_bias";  // An id and a bias.
inline constexpr char kStreamInput[] = "stream";

// A *choice* is one reply to one prompt. On a stream, each message has what is
// new of every choice.
enum GeneratedOutput : uint8_t {
  kGeneratedText,  // Strings [choices].
  kFinishReasons,  // Likewise: "stop" or "length", once; otherwise empty.
  kTokenCounts,    // Int32 [choices]: the rows that each has of the next two.
  kTokenBytes,  // Strings [tokens, 1 + best]. There are none unless asked for.
  kLogprobs,    // Float32, likewise.
  kGeneratedOutputs
};
inline constexpr const char* kGeneratedNames[] = {
    "text_output", "finish_reason", "token_counts", "tokens", "logprobs"};

// Before the name of a parameter that is a variable of the chat template.
inline constexpr char kTemplateFlagPrefix[] = "chat_template_kwargs.";

inline constexpr int64_t kMaxChoices = 128;  // In a request, as OpenAI has it.

}  // namespace inlay

#endif  // SERVER_MODEL_GENERATION_H_
