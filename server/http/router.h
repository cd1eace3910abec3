// Takes a request to its route's handler, or refuses it.
#ifndef SERVER_HTTP_ROUTER_H_
#define SERVER_HTTP_ROUTER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/http/message.h"
#include "server/http/route.h"
#include "server/service/service.h"

namespace inlay {

// For one request. Each of the checks returns the refusal, if there is one.
class Router {
 public:
  // Chooses the first of `routes` that matches. They must outlive this.
  Router(Service& service, absl::Span<const Route> routes,
         absl::string_view method, absl::string_view target);

  // Before the body is read: checks that there is a route, authenticates the
  // request, and checks the size that it has announced. The methods below need
  // this to have passed.
  std::optional<HttpReply> CheckHead(const Headers& headers, int64_t bytes);

  // The part of that which a growing body needs again.
  std::optional<HttpReply> CheckSize(const Headers& headers,
                                     int64_t bytes) const;

  // The longest body that passes, compressed or not.
  int64_t MostBytes(const Headers& headers) const;

  // For a message that the transfer budget has no room for. It is counted.
  HttpReply NoRoomReply() const;

  // In the route's format, under `status`, or else the one for the error's
  // code.
  HttpReply ErrorReply(const absl::Status& error,
                       std::optional<int> status = {}) const;

  // Returns soon: whatever is slow goes to other threads. `send` is called
  // once, on any thread. This must last until then, but need not outlive that
  // call.
  void Handle(HttpRequest request, absl::AnyInvocable<void(HttpReply)> send);

 private:
  HttpReply NotFoundReply() const;
  void AddTiming(HttpReply& reply) const;
  HttpReply Refuse(const absl::Status& error,
                   std::optional<int> status = {}) const;
  void Inflated(HttpRequest request, absl::StatusOr<Payload> body);
  void Dispatch(HttpRequest&& request);
  void CallHandler(HttpRequest&& request);
  void Conclude(absl::StatusOr<HttpReply>&& answer);
  void Send(HttpReply&& reply);

  Service& service_;
  const absl::Span<const Route> routes_;
  const std::string target_;
  const RequestRecord::Clock::time_point arrival_ = RequestRecord::Clock::now();
  const Route* route_ = nullptr;
  std::shared_ptr<RequestRecord> record_;  // Null unless it is inference.
  bool wrong_method_ = false;
  std::vector<absl::string_view> other_methods_;  // That the path takes.
  HttpRequest::PathValues path_values_;
  std::map<std::string, std::string> query_;
  std::shared_ptr<ClientAccount> client_;
  absl::AnyInvocable<void(HttpReply)> send_;
};

}  // namespace inlay

#endif  // SERVER_HTTP_ROUTER_H_
