// The routes of Hugging Face's Text Embeddings Inference (TEI).
#ifndef SERVER_TEI_API_H_
#define SERVER_TEI_API_H_

#include "absl/types/span.h"
#include "server/http/route.h"

namespace inlay::tei {

absl::Span<const Route> Routes();

}  // namespace inlay::tei

#endif  // SERVER_TEI_API_H_
