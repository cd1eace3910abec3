// HTTP requests and replies, with only what the protocol uses of them.
#ifndef SERVER_HTTP_MESSAGE_H_
#define SERVER_HTTP_MESSAGE_H_

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/admission.h"

namespace inlay {

// Where a body's JSON ends and its binary tensors begin.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// A header that is absent is empty.
struct HttpRequest {
  std::string authorization;
  std::string content_encoding;
  std::string accept_encoding;
  std::string json_length;
  std::string body;
  std::stop_token stop;  // Requested when the client has gone.
};

struct HttpReply {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::vector<std::pair<const char*, std::string>> headers;
  Admission::Ticket ticket;  // Held until the reply has been sent.
};

// Called once, on any thread.
using Respond = std::function<void(HttpReply)>;

// {"error": message}, under `status`, or else the one for the error's code.
HttpReply ErrorReply(const absl::Status& error, std::optional<int> status = {});

}  // namespace inlay

#endif  // SERVER_HTTP_MESSAGE_H_
