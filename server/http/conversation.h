// Reads the requests of one HTTP connection, and writes their replies.
#ifndef SERVER_HTTP_CONVERSATION_H_
#define SERVER_HTTP_CONVERSATION_H_

#include <poll.h>
#include <algorithm>
#include <chrono>
#include <list>
#include <optional>
#include <utility>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "server/http/routes.h"

namespace inlay::conversation {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using Parser = http::request_parser<http::string_body>;

// How long a client may make no progress with a handshake, a body or a reply.
// Between requests it may idle until its place is needed.
inline constexpr std::chrono::seconds kStallLimit{60};
// Closing on unread bytes would reset the connection, and lose the refusal.
inline constexpr std::chrono::seconds kLingerLimit{5};
// How soon a request is cancelled after its client has gone.
inline constexpr std::chrono::milliseconds kLookInterval{50};
inline constexpr size_t kMaxHeaderBytes =
    32 << 10;  // Room for cookies and tokens.
inline constexpr size_t kReadBytes =
    64 << 10;  // The most that Beast reads at once.
// When bodies fill their room, one that has been silent this long is dropped,
// and one of up to this size is still read.
inline constexpr std::chrono::seconds kCrowdedStallLimit{1};
inline constexpr int64_t kModestBytes = 16 << 10;
// Threads that read large bodies do far less than the pool's.
inline constexpr int kPoolThreadsPerReader = 4;

struct Peer {
  beast::tcp_stream stream;
  bool served = false;  // The server is at work on its request.
  std::chrono::steady_clock::time_point heard;
  int64_t body_bytes = 0;
};

// Only the one thread uses it.
struct Shared {
  explicit Shared(Service& service)
      : service(service),
        readers(CeilDiv(service.runtime().threads(), kPoolThreadsPerReader)) {}

  void Hold(Peer& peer, int64_t bytes) {
    body_bytes += bytes - std::exchange(peer.body_bytes, bytes);
  }

  // Whether the other peers leave room for this one's body, once those that
  // have stalled are closed.
  bool MakeRoomFor(const Peer& own) {
    const auto fits = [&] {
      return body_bytes - own.body_bytes <= service.queue_bytes();
    };
    for (auto peer = peers.begin();
         !fits() && peer != peers.end() &&
         own.heard - peer->heard > kCrowdedStallLimit;
         ++peer) {
      if (peer->served || peer->body_bytes == 0) continue;
      peer->stream.close();
      Hold(*peer, 0);
    }
    return fits() || own.body_bytes <= kModestBytes;
  }

  Service& service;
  std::list<Peer> peers;   // The one that has been silent longest is first.
  int64_t body_bytes = 0;  // Of requests that the service does not have yet.
  asio::thread_pool readers;
  asio::thread_pool loader{1};
};

// The requests of one connection, in turn. Its methods throw if that fails.
template <typename Stream>
class Conversation {
 public:
  Conversation(Shared& shared, std::list<Peer>::iterator peer, Stream& stream)
      : shared_(shared), peer_(peer), stream_(stream) {}
  ~Conversation() { Hold(0); }

  awaitable<void> Run() {
    for (bool again = true; again;) {
      Parser parser;
      parser.header_limit(kMaxHeaderBytes);
      parser.body_limit(UINT64_MAX);
      HttpReply reply = co_await Answer(parser);
      again = parser.is_done() && parser.keep_alive() &&
              !shared_.service.stopping();
      const bool wants_body = parser.get().method() != http::verb::head;
      std::string().swap(parser.get().body());
      Hold(0);
      co_await Write(std::move(reply), again, wants_body);
    }
    peer_->stream.socket().shutdown(tcp::socket::shutdown_send);
    peer_->stream.expires_after(kLingerLimit);
    for (buffer_.clear();;)
      co_await peer_->stream.async_read_some(buffer_.prepare(kReadBytes),
                                             use_awaitable);
  }

 private:
  awaitable<HttpReply> Answer(Parser& parser) {
    peer_->stream.expires_never();
    const auto [error, read] = co_await http::async_read_header(
        stream_, buffer_, parser, asio::as_tuple(use_awaitable));
    if (error) co_return Malformed(error, parser);
    const auto& head = parser.get();
    const std::string method(head.method_string());
    const Route route(shared_.service, method, std::string(head.target()));
    HttpRequest request;
    request.authorization = head[http::field::authorization];
    request.content_encoding = head[http::field::content_encoding];
    request.accept_encoding = head[http::field::accept_encoding];
    request.json_length = head[kJsonLengthHeader];
    std::optional<HttpReply> refusal = route.Screen(
        request,
        std::min<uint64_t>(parser.content_length().value_or(0), INT64_MAX));
    if (!refusal) refusal = co_await ReadBody(parser, route, request);
    if (refusal) co_return *std::move(refusal);
    co_return co_await Dispatch(route, request);
  }

  static HttpReply Malformed(const beast::error_code& error,
                             const Parser& parser) {
    const bool is_syntax =
        error.category() == make_error_code(http::error::bad_method).category();
    if (!is_syntax || !parser.got_some()) throw beast::system_error(error);
    return ErrorReply(
        Invalid("the request is not valid HTTP/1.1: ", error.message()));
  }

  awaitable<std::optional<HttpReply>> ReadBody(Parser& parser,
                                               const Route& route,
                                               HttpRequest& request) {
    std::string& body = parser.get().body();
    Progress();
    if (!parser.is_done() &&
        beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      static constexpr std::string_view kGoOn = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(stream_, asio::buffer(kGoOn), use_awaitable);
    }
    if (parser.content_length().value_or(kReadBytes) > buffer_.size())
      buffer_.reserve(std::min<uint64_t>(
          parser.content_length().value_or(kReadBytes), kReadBytes));
    while (!parser.is_done()) {
      const auto [error, read] = co_await http::async_read_some(
          stream_, buffer_, parser, asio::as_tuple(use_awaitable));
      if (error) co_return Malformed(error, parser);
      if (!parser.is_done()) Progress();
      Hold(std::ssize(body));
      if (!shared_.MakeRoomFor(*peer_)) {
        co_return ErrorReply(absl::UnavailableError(
            "too many large requests are arriving at once (--queue-size)"));
      }
      if (!parser.chunked()) continue;
      if (std::optional<HttpReply> refusal =
              route.Screen(request, std::ssize(body)))
        co_return refusal;
    }
    request.body = std::move(body);
    co_return std::nullopt;
  }

  awaitable<HttpReply> Dispatch(const Route& route, HttpRequest& request) {
    std::stop_source client;
    request.stop = client.get_token();
    std::optional<HttpReply> reply;
    const Respond respond = [this, &reply,
                             home = alarm_.get_executor()](HttpReply answer) {
      asio::post(home, [this, &reply, answer = std::move(answer)]() mutable {
        reply = std::move(answer);
        alarm_.cancel();
      });
    };
    const Route::Work work = route.WorkFor(request);
    const auto handle = [&route, &request, respond] {
      route.Handle(std::move(request), respond);
    };
    peer_->served = true;
    if (work == Route::Work::kBrief) {
      Hold(0);
      handle();
    } else {
      asio::post(work == Route::Work::kLong ? shared_.readers : shared_.loader,
                 handle);
    }
    while (!reply) {
      alarm_.expires_after(kLookInterval);
      co_await alarm_.async_wait(asio::as_tuple(use_awaitable));
      if (!reply && HasGone()) client.request_stop();
    }
    peer_->served = false;
    co_return *std::move(reply);
  }

  // Unlike a read, this sees the end behind any bytes that are waiting.
  bool HasGone() const {
    pollfd socket{peer_->stream.socket().native_handle(), POLLRDHUP};
    return !peer_->stream.socket().is_open() || poll(&socket, 1, 0) > 0;
  }

  awaitable<void> Write(HttpReply reply, bool keep_alive, bool with_body) {
    http::response<http::string_body> message;
    message.result(reply.status);
    message.keep_alive(keep_alive);
    message.set(http::field::content_type, reply.content_type);
    for (const auto& [name, value] : reply.headers) message.set(name, value);
    message.content_length(reply.body.size());
    if (with_body) message.body() = std::move(reply.body);
    http::response_serializer<http::string_body> serializer(message);
    const Admission::Ticket ticket = std::move(reply.ticket);
    while (!serializer.is_done()) {
      Progress();
      co_await http::async_write_some(stream_, serializer, use_awaitable);
    }
  }

  void Progress() {
    peer_->stream.expires_after(kStallLimit);
    peer_->heard = std::chrono::steady_clock::now();
    shared_.peers.splice(shared_.peers.end(), shared_.peers, peer_);
  }

  void Hold(int64_t bytes) { shared_.Hold(*peer_, bytes); }

  Shared& shared_;
  const std::list<Peer>::iterator peer_;
  Stream& stream_;
  beast::flat_buffer buffer_{kMaxHeaderBytes + kReadBytes};
  asio::steady_timer alarm_{stream_.get_executor()};
};

}  // namespace inlay::conversation

#endif  // SERVER_HTTP_CONVERSATION_H_
