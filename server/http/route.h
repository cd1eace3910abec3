// One row of an API's table of HTTP routes.
#ifndef SERVER_HTTP_ROUTE_H_
#define SERVER_HTTP_ROUTE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/http/message.h"
#include "server/net/headers.h"
#include "server/service/service.h"

namespace inlay {

struct BodyLimit {
  // Chooses the service's limit, past which the status is 413, and whether a
  // refusal is counted as a failed inference.
  CallKind kind = CallKind::kOther;

  // A further limit of the API's own: both of these, or neither. The first is
  // asked again as a body grows or is inflated. The second tells how far that
  // need go, and is a size past which the first refuses every body.
  absl::Status (*check)(const Headers& headers, int64_t bytes) = nullptr;
  int64_t (*most_bytes)(const Headers& headers) = nullptr;
};

// Makes the JSON body of an error. `status` is HTTP's.
using ErrorFormat = std::string (*)(const absl::Status& error, int status);

// {"error": message}. It is also the format of a request that has no route.
std::string PlainError(const absl::Status& error, int status);

struct Route {
  absl::string_view method;  // "GET" also takes HEAD.
  // A path. A segment in capitals is a placeholder, and matches any one
  // segment.
  absl::string_view pattern;
  // Gets a request that has been authenticated, read, inflated and bounded. It
  // may respond before it returns, or later. Without a `pool` it is called on
  // a transport's thread, and must not block.
  void (*handler)(Service& service, HttpRequest request, Respond respond);
  BodyLimit body_limit;
  ErrorFormat error_format = PlainError;
  Access access = Access::kModels;
  // Whether its reply needs room in the transfer budget.
  bool charges_reply = true;
  // The threads on which to call a handler that may be slow.
  BackgroundPool& (Service::*pool)() = nullptr;
};

}  // namespace inlay

#endif  // SERVER_HTTP_ROUTE_H_
