// A language model, which replies to prompts and chats.
#ifndef SERVER_BACKENDS_GENERATOR_H_
#define SERVER_BACKENDS_GENERATOR_H_

#include <memory>

#include "engine/formats/hugging_face/generation_settings.h"
#include "engine/session.h"
#include "engine/text/tokenizer.h"
#include "server/backends/backend.h"

namespace inlay {

// `session` is as generation_settings.h describes. It tries one token.
absl::StatusOr<std::unique_ptr<Servable>> ServeGenerator(
    const ModelSource& source, std::shared_ptr<const Session> session,
    GenerationSettings settings, const text::Tokenizer& tokenizer);

}  // namespace inlay

#endif  // SERVER_BACKENDS_GENERATOR_H_
