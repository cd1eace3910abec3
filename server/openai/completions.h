// The requests and replies of /v1/chat/completions and /v1/completions.
#ifndef SERVER_OPENAI_COMPLETIONS_H_
#define SERVER_OPENAI_COMPLETIONS_H_

#include "server/text_api/generate_call.h"

namespace inlay::openai {

GenerateQuery ReadChat(const JsonValue& body);
GenerateQuery ReadCompletion(const JsonValue& body);

}  // namespace inlay::openai

#endif  // SERVER_OPENAI_COMPLETIONS_H_
