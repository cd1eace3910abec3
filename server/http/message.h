// HTTP requests and replies, as a handler sees them.
#ifndef SERVER_HTTP_MESSAGE_H_
#define SERVER_HTTP_MESSAGE_H_

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/admission/client_account.h"
#include "server/admission/payload.h"
#include "server/net/headers.h"
#include "server/tracing/request_record.h"

namespace inlay {

struct HttpRequest {
  // What the path has in the place of its route's `placeholder`. Empty if the
  // route has none such.
  std::string PathValue(absl::string_view placeholder) const {
    for (const auto& [name, value] : path_values) {
      if (name == placeholder) return value;
    }
    return "";
  }

  using PathValues =
      absl::InlinedVector<std::pair<absl::string_view, std::string>, 2>;
  PathValues path_values;
  std::map<std::string, std::string> query;
  Headers headers;
  std::shared_ptr<ClientAccount> client;
  std::shared_ptr<RequestRecord> record;  // Null unless it is inference.
  Payload body;
  std::stop_token stop;  // Requested when the client has gone.
};

struct HttpReply {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::vector<std::pair<const char*, std::string>> headers;
  // If its lease is empty, the body is charged to the client for the handler.
  ReplyHold hold;

  // What follows the body: either these, which are sent with no copy,
  std::vector<std::string> attachments;
  // or slices. This is called in the background for each, and takes a few
  // milliseconds. Then or later, on any thread, it delivers the slice, and
  // whether more follow. After that the reply may be destroyed.
  using Deliver = absl::AnyInvocable<void(std::string slice, bool has_more)>;
  absl::AnyInvocable<void(Deliver)> more;

  // For slices that can be made at once. `fill` is given an empty one, and
  // returns whether more follow.
  void SetSlices(absl::AnyInvocable<bool(std::string&)> fill) {
    more = [fill = std::move(fill)](Deliver deliver) mutable {
      std::string slice;
      const bool has_more = fill(slice);
      deliver(std::move(slice), has_more);
    };
  }
};

// Called once, on any thread. An error is sent in its route's format.
using Respond = std::function<void(absl::StatusOr<HttpReply>)>;

}  // namespace inlay

#endif  // SERVER_HTTP_MESSAGE_H_
