#include "server/http/connection.h"

#include <algorithm>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "engine/tensor/status.h"
#include "server/http/router.h"
#include "server/net/connection.h"

namespace inlay {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;

// How soon a request is cancelled after its client has gone.
constexpr std::chrono::milliseconds kLookInterval{50};
// What is read without knowing that it belongs to this request's body.
constexpr size_t kReadAheadBytes = 16 << 10;

// Has Beast put a body into a payload, or else fail with `no_buffer_space`.
// Beast chose the names.
// NOLINTBEGIN(readability-identifier-naming)
struct PayloadBody {
  using value_type = Payload;

  struct reader {
    template <typename Header>
    reader(Header&, Payload& payload) : payload(payload) {}

    void init(const boost::optional<uint64_t>&, beast::error_code&) {}
    size_t put(asio::const_buffer bytes, beast::error_code& error) {
      if (payload.Append(
              {static_cast<const char*>(bytes.data()), bytes.size()}))
        return bytes.size();
      error = asio::error::no_buffer_space;
      return 0;
    }
    void finish(beast::error_code&) {}

    Payload& payload;
  };
};
// NOLINTEND(readability-identifier-naming)
using Parser = http::request_parser<PayloadBody>;

// How a reply is to be sent.
struct Framing {
  bool keep_alive = false;
  bool with_body = true;
  // HTTP/1.0 has none. Its clients expect a close, unless they are told.
  bool has_chunks = true;
};

absl::string_view ViewOf(beast::string_view text) {
  return {text.data(), text.size()};
}

absl::Status Malformed(const beast::error_code& error) {
  return Invalid("the request is not valid HTTP/1.1: ", error.message());
}

std::string HeadOf(const HttpReply& reply, const Framing& framing) {
  const auto reason = http::obsolete_reason(http::int_to_status(reply.status));
  std::string head =
      absl::StrCat("HTTP/1.1 ", reply.status, " ", ViewOf(reason),
                   "\r\nContent-Type: ", reply.content_type, "\r\n",
                   !framing.keep_alive   ? "Connection: close\r\n"
                   : !framing.has_chunks ? "Connection: keep-alive\r\n"
                                         : "");
  for (const auto& [name, value] : reply.headers)
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  if (!reply.more) {
    size_t length = reply.body.size();
    for (const std::string& part : reply.attachments) length += part.size();
    absl::StrAppend(&head, "Content-Length: ", length, "\r\n");
  } else if (framing.has_chunks) {
    head += "Transfer-Encoding: chunked\r\n";
  }
  return head += "\r\n";
}

// The requests of one connection, in turn. Its methods throw if that ends.
class HttpConnection {
 public:
  HttpConnection(Service& service, absl::Span<const Route> routes,
                 std::shared_ptr<ServerConnection> connection)
      : service_(service),
        routes_(routes),
        connection_(std::move(connection)) {}

  awaitable<void> Run() {
    for (bool again = true; again;) {
      Framing framing;
      HttpReply reply = co_await Answer(framing);
      again = framing.keep_alive &=
          !service_.stopping() && (framing.has_chunks || !reply.more);
      absl::Cleanup abandon = [this] { stop_.request_stop(); };
      co_await Write(reply, framing);
      std::move(abandon).Cancel();
      connection_->ExpectNothing();  // It may idle until its place is needed.
    }
    connection_->EndWriting();
    while (true) co_await connection_->Read();
  }

 private:
  awaitable<HttpReply> Answer(Framing& framing) {
    Parser parser;
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(UINT64_MAX);
    while (!parser.is_header_done()) {
      const beast::error_code error = co_await Parse(parser, kReadAheadBytes);
      if (error)
        co_return HttpReply{.status = 400,
                            .body = PlainError(Malformed(error), 400)};
    }
    auto& head = parser.get();
    const std::string method(head.method_string());
    Router router(service_, routes_, method, std::string(head.target()));
    HttpRequest request{.client = client_};
    for (const auto& field : head)
      request.headers.Add(ViewOf(field.name_string()), ViewOf(field.value()));
    const bool waits =
        beast::iequals(head[http::field::expect], "100-continue");
    framing.with_body = method != "HEAD";
    framing.has_chunks = head.version() > 10;
    head.clear();

    const int64_t length =
        std::min<uint64_t>(parser.content_length().value_or(0), INT64_MAX);
    std::optional<HttpReply> refusal =
        router.CheckHead(request.headers, length);
    if (!refusal && !parser.is_done()) {
      head.body() =
          parser.chunked()
              ? Payload(client_, Payload::Size::kAtMost,
                        router.MostBytes(request.headers) + kReadAheadBytes)
              : Payload(client_, Payload::Size::kExactly, length);
      if (waits) {
        std::vector<absl::string_view> go_on = {
            "HTTP/1.1 100 Continue\r\n\r\n"};
        co_await WriteAll(std::move(go_on), head.body().lease());
      }
      refusal = co_await ReadBody(parser, router, request);
    }
    framing.keep_alive = parser.is_done() && parser.keep_alive();
    if (refusal) co_return *std::move(refusal);
    co_return co_await Dispatch(router, request);
  }

  // Gives the parser what it has not yet taken, or else up to `most` new bytes.
  awaitable<beast::error_code> Parse(Parser& parser, size_t most) {
    absl::string_view bytes = unparsed_;
    if (bytes.empty() || needs_more_) {
      bytes = co_await connection_->Read(most);
      if (!unparsed_.empty())
        bytes = unparsed_.append(bytes.data(), bytes.size());
    }
    beast::error_code error;
    bytes.remove_prefix(
        parser.put(asio::const_buffer(bytes.data(), bytes.size()), error));
    needs_more_ = error == http::error::need_more;
    if (error && !needs_more_) co_return error;
    std::string(bytes).swap(unparsed_);
    if (needs_more_ && unparsed_.size() > kMaxHeaderBytes)
      co_return http::error::header_limit;
    co_return beast::error_code();
  }

  awaitable<std::optional<HttpReply>> ReadBody(Parser& parser,
                                               const Router& router,
                                               HttpRequest& request) {
    Payload& body = parser.get().body();
    parser.eager(true);
    while (!parser.is_done()) {
      connection_->ExpectProgress();
      const int64_t before = body.size();
      const beast::error_code error = co_await Parse(
          parser, parser.content_length_remaining().value_or(kReadAheadBytes));
      if (error == asio::error::no_buffer_space) co_return router.NoRoomReply();
      if (error) co_return router.ErrorReply(Malformed(error));
      if (!parser.is_done()) Transfer(body.lease(), body.size() - before);
      if (!parser.chunked()) continue;
      if (std::optional<HttpReply> refusal =
              router.CheckSize(request.headers, body.size()))
        co_return refusal;
    }
    if (!body.lease().EndTransfer()) throw ConnectionEnded();
    request.body = std::move(body);
    co_return std::nullopt;
  }

  awaitable<HttpReply> Dispatch(Router& router, HttpRequest& request) {
    stop_ = {};
    request.stop = stop_.get_token();
    std::optional<HttpReply> reply;
    router.Handle(std::move(request), [this, &reply](HttpReply answer) {
      connection_->Post([this, &reply, answer = std::move(answer)]() mutable {
        reply = std::move(answer);
        alarm_.cancel();
      });
    });
    co_await Await(reply);
    co_return std::move(reply).value();
  }

  // Until something that is posted sets `result`, and cancels the alarm.
  template <typename T>
  awaitable<void> Await(const std::optional<T>& result) {
    connection_->ExpectNothing();
    connection_->set_activity(ServerConnection::Activity::kServed);
    while (!result) {
      alarm_.expires_after(kLookInterval);
      co_await alarm_.async_wait(asio::as_tuple(asio::use_awaitable));
      if (!result && connection_->HasGone()) stop_.request_stop();
    }
    connection_->set_activity(ServerConnection::Activity::kIdle);
  }

  awaitable<void> Write(HttpReply& reply, Framing framing) {
    std::string before = HeadOf(reply, framing);
    if (!reply.more || !framing.with_body) {
      std::vector<absl::string_view> pieces = {before};
      if (framing.with_body) {
        pieces.emplace_back(reply.body);
        pieces.insert(pieces.end(), reply.attachments.begin(),
                      reply.attachments.end());
      }
      co_await WriteAll(std::move(pieces), reply.hold.lease);
      co_return;
    }
    for (bool more = true;; before.clear()) {
      std::string after;
      if (framing.has_chunks && !reply.body.empty()) {
        absl::StrAppend(&before, absl::Hex(reply.body.size()), "\r\n");
        after = "\r\n";
      }
      if (framing.has_chunks && !more) after += "0\r\n\r\n";
      std::vector<absl::string_view> pieces = {before, reply.body, after};
      co_await WriteAll(std::move(pieces), reply.hold.lease);
      if (!more) break;
      more = co_await NextSlice(reply);
    }
  }

  // Has a background thread replace the reply's body. Returns whether more
  // follow.
  awaitable<bool> NextSlice(HttpReply& reply) {
    if (!reply.hold.lease.EndTransfer()) throw ConnectionEnded();
    std::optional<bool> more;
    service_.background().Post([this, &reply, &more] {
      reply.more([this, &reply, &more](std::string slice, bool has_more) {
        connection_->Post([this, &reply, &more, has_more,
                           slice = std::move(slice)]() mutable {
          reply.body = std::move(slice);
          more = has_more;
          alarm_.cancel();
        });
      });
    });
    co_await Await(more);
    co_return more.value();
  }

  awaitable<void> WriteAll(std::vector<absl::string_view> pieces,
                           TransferBudget::Lease& lease) {
    for (absl::Span<absl::string_view> left(pieces);;) {
      const size_t count = connection_->TryWrite(left);
      size_t rest = count;
      for (; !left.empty() && rest >= left[0].size(); left.remove_prefix(1))
        rest -= left[0].size();
      Transfer(lease, static_cast<int64_t>(count));
      if (left.empty()) break;
      left[0].remove_prefix(rest);
      connection_->ExpectProgress();
      co_await connection_->Writable();
    }
  }

  // The lease must end before this does.
  void Transfer(TransferBudget::Lease& lease, int64_t bytes) {
    lease.Transfer(bytes, [this] { connection_->Close(); });
  }

  Service& service_;
  const absl::Span<const Route> routes_;
  const std::shared_ptr<ServerConnection> connection_;
  const std::shared_ptr<ClientAccount> client_ = service_.NewClient();
  std::stop_source stop_;  // Of its latest request.
  std::string unparsed_;
  bool needs_more_ = false;  // Before the parser can take any of that.
  asio::steady_timer alarm_{connection_->loop()};
};

// It always ends in an exception, of which the client needs no telling.
awaitable<void> ServeHttp(Service& service,
                          std::shared_ptr<const std::vector<Route>> routes,
                          std::shared_ptr<ServerConnection> socket) {
  HttpConnection connection(service, *routes, std::move(socket));
  co_await connection.Run();
}

}  // namespace

Protocol HttpProtocol(Service& service, std::vector<Route> routes) {
  return {.name = "http/1.1",
          .serve = [&service, shared = std::make_shared<std::vector<Route>>(
                                  std::move(routes))](
                       std::shared_ptr<ServerConnection> connection) {
            ServerConnection::Loop& loop = connection->loop();
            asio::co_spawn(loop,
                           ServeHttp(service, shared, std::move(connection)),
                           asio::detached);
          }};
}

}  // namespace inlay
