// Inference over HTTP.
#ifndef SERVER_KSERVE_HTTP_INFER_H_
#define SERVER_KSERVE_HTTP_INFER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "server/http/message.h"
#include "server/http/route.h"
#include "server/service/service.h"

namespace inlay::kserve {

// A body's JSON has a limit of its own, which binary tensors do not count
// against.
absl::Status CheckJsonSize(const Headers& headers, int64_t body_bytes);
int64_t MostInferBytes(const Headers& headers);
inline constexpr BodyLimit kInferBodyLimit = {.kind = CallKind::kInference,
                                              .check = CheckJsonSize,
                                              .most_bytes = MostInferBytes};

// The handler. Its route has the placeholder NAME, and may have VERSION.
void InferOverHttp(Service& service, HttpRequest request, Respond respond);

// That of KServe's protocol v1, whose NAME ends with a verb, such as
// ":predict".
void PredictOverHttp(Service& service, HttpRequest request, Respond respond);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_HTTP_INFER_H_
