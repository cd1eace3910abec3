// The input is an HTTP request: a line each for its method, its target, its
// Content-Encoding and the length of its JSON, and then its body. That length
// is also its id and its place in a trace. It must get one answer, which is
// JSON if it says so.
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/apis.h"
#include "server/http/router.h"
#include "server/kserve/request_reader.h"
#include "tests/fuzz/service.h"

namespace inlay {

void Fuzz(absl::string_view input) {
  std::vector<std::string> parts =
      absl::StrSplit(input, absl::MaxSplits('\n', 4));
  parts.resize(5);
  static const std::vector<Route> kRoutes = AllRoutes();
  Router router(FuzzedService(), kRoutes, parts[0], parts[1]);
  HttpRequest request{.client = FuzzedService().NewClient()};
  request.headers.Add("Content-Encoding", parts[2]);
  request.headers.Add(kserve::kJsonLengthHeader, parts[3]);
  for (const char* name : {"X-Request-Id", "traceparent", "tracestate"})
    request.headers.Add(name, parts[3]);
  request.body = {request.client, Payload::Size::kExactly,
                  std::ssize(parts[4])};
  Require(request.body.Append(parts[4]), "there is no room for the body");
  std::optional<HttpReply> reply =
      router.CheckHead(request.headers, request.body.size());
  if (!reply) {
    const auto answer = std::make_shared<std::promise<HttpReply>>();
    router.Handle(std::move(request), [answer](HttpReply sent) {
      answer->set_value(std::move(sent));
    });
    reply = answer->get_future().get();
  }
  for (bool more = reply->more != nullptr; more;) {
    const auto next = std::make_shared<std::promise<bool>>();
    reply->more([&reply, next](const std::string& slice, bool has_more) {
      reply->body += slice;
      next->set_value(has_more);
    });
    more = next->get_future().get();
  }
  for (const auto& [name, value] : reply->headers)
    Require(value.find_first_of("\r\n") == std::string::npos, name);
  Require(reply->status != 500, reply->body);
  if (absl::string_view(reply->content_type) != "application/json") return;
  // A tensor may hold these, which JSON lacks.
  Require(nlohmann::json::accept(absl::StrReplaceAll(
              reply->body, {{"NaN", "0"}, {"Infinity", "0"}})),
          reply->body);
}

}  // namespace inlay
