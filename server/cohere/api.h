// Cohere's routes for reranking.
#ifndef SERVER_COHERE_API_H_
#define SERVER_COHERE_API_H_

#include "absl/types/span.h"
#include "server/http/route.h"

namespace inlay::cohere {

absl::Span<const Route> Routes();

}  // namespace inlay::cohere

#endif  // SERVER_COHERE_API_H_
