// OpenAI's routes for embeddings and for listing models.
#ifndef SERVER_OPENAI_API_H_
#define SERVER_OPENAI_API_H_

#include "absl/types/span.h"
#include "server/http/route.h"

namespace inlay::openai {

absl::Span<const Route> Routes();

}  // namespace inlay::openai

#endif  // SERVER_OPENAI_API_H_
