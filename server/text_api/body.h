// Reading the JSON body of a text API's request.
#ifndef SERVER_TEXT_API_BODY_H_
#define SERVER_TEXT_API_BODY_H_

#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "engine/json/json.h"
#include "server/http/route.h"

namespace inlay {

// Its limit leaves room for the escapes in kMaxRequestTextBytes of text.
absl::Status CheckTextBodySize(const Headers& headers, int64_t bytes);
int64_t MostTextBodyBytes(const Headers& headers);

// By its Content-Type. Such a body has an image's limit.
bool SaysImage(const Headers& headers);

// A route whose body is JSON that holds texts.
constexpr Route TextRoute(absl::string_view pattern,
                          decltype(Route::handler) handler,
                          ErrorFormat format) {
  return {.method = "POST",
          .pattern = pattern,
          .handler = handler,
          .body_limit = {.kind = CallKind::kInference,
                         .check = CheckTextBodySize,
                         .most_bytes = MostTextBodyBytes},
          .error_format = format};
}

// Gives `then` the body, which is an object, on this thread if all that is
// brief, and otherwise in the background. `then` may take `work_bytes` more
// memory, and time to match. `request` must stay where it is until then, and
// its body's lease covers the parsed one too.
void ParseBody(Service& service, HttpRequest& request, int64_t work_bytes,
               absl::AnyInvocable<void(absl::StatusOr<JsonDocument>)> then);

// A string, or a list of them. An error is left in the document.
std::vector<std::string> ReadTexts(const JsonValue& texts);

}  // namespace inlay

#endif  // SERVER_TEXT_API_BODY_H_
