#include "server/http/router.h"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/net/compression.h"

namespace inlay {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
      {kInvalidArgument, 400}, {kCancelled, 400},   {kAlreadyExists, 400},
      {kUnauthenticated, 401}, {kNotFound, 404},    {kResourceExhausted, 429},
      {kUnimplemented, 501},   {kUnavailable, 503}, {kDeadlineExceeded, 504}};
  for (const auto& [known, status] : kStatuses) {
    if (known == code) return status;
  }
  return 500;
}

std::optional<HttpRequest::PathValues> Match(
    absl::string_view pattern, absl::Span<const std::string> path) {
  HttpRequest::PathValues values;
  for (const absl::string_view part :
       absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (path.empty()) return std::nullopt;
    if (std::ranges::all_of(part, absl::ascii_isupper)) {
      values.emplace_back(part, path[0]);
    } else if (path[0] != part) {
      return std::nullopt;
    }
    path.remove_prefix(1);
  }
  if (!path.empty()) return std::nullopt;
  return values;
}

}  // namespace

Router::Router(Service& service, absl::Span<const Route> routes,
               absl::string_view method, absl::string_view target)
    : service_(service), routes_(routes), target_(target) {
  // A client that takes the server for a proxy sends the whole URL.
  const auto url =
      (absl::StartsWith(target, "/")
           ? boost::urls::parse_origin_form
           : boost::urls::parse_absolute_uri)({target.data(), target.size()});
  if (!url) return;
  for (const auto& parameter : url->params())
    query_[parameter.key] = parameter.value;
  std::vector<std::string> path(url->segments().begin(), url->segments().end());
  std::erase(path, "");
  if (method == "HEAD") method = "GET";
  for (const Route& route : routes) {
    std::optional<HttpRequest::PathValues> values = Match(route.pattern, path);
    if (!values) continue;
    if (route_ == nullptr || route.method == method) route_ = &route;
    wrong_method_ = route.method != method;
    if (wrong_method_) {
      other_methods_.push_back(route.method);
      continue;
    }
    path_values_ = *std::move(values);
    return;
  }
}

std::optional<HttpReply> Router::CheckHead(const Headers& headers,
                                           int64_t bytes) {
  if (route_ == nullptr) return NotFoundReply();
  if (wrong_method_) {
    HttpReply reply = ErrorReply(
        Invalid("expected the method ", absl::StrJoin(other_methods_, " or ")),
        405);
    reply.headers.emplace_back("Allow", absl::StrJoin(other_methods_, ", "));
    return reply;
  }
  if (route_->body_limit.kind == CallKind::kInference) {
    record_ = std::make_shared<RequestRecord>(
        service_.tracer(), Operation{route_->method, route_->pattern},
        Caller::Of(headers), arrival_);
  }
  const absl::Status allowed =
      service_.CheckAccess(route_->access, headers["authorization"]);
  if (!allowed.ok()) return Refuse(allowed);
  return CheckSize(headers, bytes);
}

std::optional<HttpReply> Router::CheckSize(const Headers& headers,
                                           int64_t bytes) const {
  constexpr int kTooLarge = 413;
  const BodyLimit& limit = route_->body_limit;
  if (const absl::Status fits = service_.CheckSize(limit.kind, bytes);
      !fits.ok())
    return Refuse(fits, kTooLarge);
  if (limit.check == nullptr) return std::nullopt;
  const absl::Status fits = limit.check(headers, bytes);
  if (fits.ok()) return std::nullopt;
  service_.CountTooLarge();
  return Refuse(fits);
}

int64_t Router::MostBytes(const Headers& headers) const {
  const BodyLimit& limit = route_->body_limit;
  const int64_t most = service_.size_limit(limit.kind);
  return limit.most_bytes != nullptr ? std::min(most, limit.most_bytes(headers))
                                     : most;
}

HttpReply Router::NoRoomReply() const {
  return ErrorReply(service_.RefuseForRoom(), 503);
}

HttpReply Router::ErrorReply(const absl::Status& error,
                             std::optional<int> status) const {
  HttpReply reply{.status = status.value_or(HttpStatusOf(error.code()))};
  const ErrorFormat format =
      route_ != nullptr ? route_->error_format : PlainError;
  reply.body = format(error, reply.status);
  if (absl::IsUnauthenticated(error))
    reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (record_) record_->status = error.code();
  AddTiming(reply);
  return reply;
}

void Router::AddTiming(HttpReply& reply) const {
  reply.headers.emplace_back(
      "Server-Timing",
      record_ ? record_->ServerTiming()
              : TimingEntry("total", RequestRecord::Clock::now() - arrival_));
  if (!record_) return;
  // A client that has gone gets no reply.
  if (record_->status != absl::StatusCode::kCancelled)
    record_->http_status = reply.status;
  // OpenAI's clients show this one.
  reply.headers.emplace_back("X-Request-Id", PercentEncoded(record_->id()));
}

HttpReply Router::NotFoundReply() const {
  std::string message = "there is no route " + Quote(target_);
  const auto inference = std::ranges::find(
      routes_, CallKind::kInference,
      [](const Route& route) { return route.body_limit.kind; });
  if (inference != routes_.end())
    absl::StrAppend(&message, "; inference is at ", inference->pattern);
  return ErrorReply(absl::NotFoundError(message));
}

HttpReply Router::Refuse(const absl::Status& error,
                         std::optional<int> status) const {
  if (route_->body_limit.kind == CallKind::kInference)
    service_.CountUnread(error);
  return ErrorReply(error, status);
}

void Router::Handle(HttpRequest request,
                    absl::AnyInvocable<void(HttpReply)> send) {
  send_ = std::move(send);
  client_ = request.client;
  request.path_values = std::move(path_values_);
  request.query = std::move(query_);
  request.record = record_;
  const absl::string_view coding = request.headers["content-encoding"];
  const auto is = [&](const char* name) {
    return absl::EqualsIgnoreCase(coding, name);
  };
  if (is("") || is("identity")) return Dispatch(std::move(request));
  if (!is("gzip") && !is("deflate")) {
    return Send(
        Refuse(Invalid("expected the Content-Encoding gzip or deflate, got ",
                       Quote(coding)),
               415));
  }
  const int64_t most = MostBytes(request.headers);
  const std::stop_token stop = request.stop;
  Payload compressed = std::move(request.body);
  Inflate(std::move(compressed), most, client_, stop, service_.background(),
          [this,
           request = std::move(request)](absl::StatusOr<Payload> body) mutable {
            Inflated(std::move(request), std::move(body));
          });
}

void Router::Inflated(HttpRequest request, absl::StatusOr<Payload> body) {
  if (absl::IsResourceExhausted(body.status())) return Send(NoRoomReply());
  if (!body.ok()) return Send(Refuse(body.status()));
  request.body = *std::move(body);
  std::optional<HttpReply> refusal =
      CheckSize(request.headers, request.body.size());
  if (!refusal) return Dispatch(std::move(request));
  request.body.Clear();
  Send(*std::move(refusal));
}

void Router::Dispatch(HttpRequest&& request) {
  if (route_->pool == nullptr) return CallHandler(std::move(request));
  (service_.*route_->pool)().Post(
      [this, request = std::move(request)]() mutable {
        CallHandler(std::move(request));
      });
}

void Router::CallHandler(HttpRequest&& request) {
  route_->handler(service_, std::move(request),
                  [this](absl::StatusOr<HttpReply>&& answer) {
                    Conclude(std::move(answer));
                  });
}

void Router::Conclude(absl::StatusOr<HttpReply>&& answer) {
  if (!answer.ok()) return Send(ErrorReply(answer.status()));
  TransferBudget::Lease& lease = answer->hold.lease;
  if (route_->charges_reply && lease.bytes() == 0) {
    lease = {client_, TransferBudget::Use::kReply};
    if (!lease.TryResize(std::ssize(answer->body))) return Send(NoRoomReply());
  }
  if (record_) record_->status = absl::StatusCode::kOk;
  AddTiming(*answer);
  Send(*std::move(answer));
}

// It may destroy this.
void Router::Send(HttpReply&& reply) {
  std::exchange(send_, nullptr)(std::move(reply));
}

}  // namespace inlay
