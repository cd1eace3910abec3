#include "server/http/http_server.h"

#include <poll.h>
#include <algorithm>
#include <chrono>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include <sys/resource.h>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl/ssl_stream.hpp>
#include "absl/cleanup/cleanup.h"
#include "engine/tensor/status.h"
#include "server/http/routes.h"

namespace inlay {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using Parser = http::request_parser<http::string_body>;

// How long a client may make no progress with a handshake, a body or a reply.
// Between requests it may idle until its place is needed.
constexpr std::chrono::seconds kStallLimit{60};
// Closing on unread bytes would reset the connection, and lose the refusal.
constexpr std::chrono::seconds kLingerLimit{5};
// How soon a request is cancelled after its client has gone.
constexpr std::chrono::milliseconds kLookInterval{50};
constexpr size_t kMaxHeaderBytes = 32 << 10;  // Room for cookies and tokens.
constexpr size_t kReadBytes = 64 << 10;  // The most that Beast reads at once.
// A body of up to this size is read even when large ones are refused.
constexpr int64_t kModestBytes = 1 << 20;
constexpr rlim_t kMaxConnections = 10'000;
// Threads that read large bodies do far less than the pool's.
constexpr int kPoolThreadsPerReader = 4;

// Half of the descriptors are left for gRPC, metrics and files.
size_t ConnectionLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min(files.rlim_cur / 2, kMaxConnections);
}

asio::ssl::context TlsContext(const TlsFiles& tls) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.use_certificate_chain(asio::buffer(tls.certificate));
  context.use_private_key(asio::buffer(tls.key), asio::ssl::context::pem);
  if (tls.authorities.empty()) return context;
  context.add_certificate_authority(asio::buffer(tls.authorities));
  context.set_verify_mode(asio::ssl::verify_peer |
                          asio::ssl::verify_fail_if_no_peer_cert);
  // Without one, OpenSSL fails a verified client that resumes its session.
  constexpr unsigned char kSessionContext[] = "inlay";
  SSL_CTX_set_session_id_context(context.native_handle(), kSessionContext,
                                 sizeof(kSessionContext));
  return context;
}

struct Peer {
  beast::tcp_stream stream;
  bool served = false;  // The server is at work on its request.
};

// Only the one thread uses it.
struct Shared {
  explicit Shared(Service& service)
      : service(service),
        readers(CeilDiv(service.runtime().threads(), kPoolThreadsPerReader)) {}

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
      parser.get().body() = std::string();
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
      if (held_ > kModestBytes &&
          shared_.body_bytes - held_ > shared_.service.queue_bytes()) {
        co_return ErrorReply(absl::UnavailableError(
            "too many large requests are arriving at once (--queue-size)"));
      }
      if (!parser.chunked()) continue;
      if (std::optional<HttpReply> refusal = route.Screen(request, held_))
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
    shared_.peers.splice(shared_.peers.end(), shared_.peers, peer_);
  }

  void Hold(int64_t bytes) {
    shared_.body_bytes += bytes - std::exchange(held_, bytes);
  }

  Shared& shared_;
  const std::list<Peer>::iterator peer_;
  Stream& stream_;
  beast::flat_buffer buffer_{kMaxHeaderBytes + kReadBytes};
  asio::steady_timer alarm_{stream_.get_executor()};
  int64_t held_ = 0;
};

}  // namespace

class HttpServer::State {
 public:
  // Throws if it cannot listen.
  State(const Endpoint& endpoint, const TlsFiles& tls, Service& service)
      : shared_(service),
        acceptor_(io_, {asio::ip::make_address(endpoint.host),
                        static_cast<uint16_t>(endpoint.port)}),
        endpoint_{endpoint.host, acceptor_.local_endpoint().port()} {
    if (!tls.certificate.empty()) tls_.emplace(TlsContext(tls));
    asio::co_spawn(io_, Accept(), asio::detached);
    thread_ = std::jthread([this] { io_.run(); });
  }

  ~State() {
    asio::post(io_, [this] {
      acceptor_.close();
      for (Peer& peer : shared_.peers) peer.stream.close();
    });
  }

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  awaitable<void> Accept() {
    const size_t limit = ConnectionLimit();
    asio::steady_timer pause(io_);
    while (acceptor_.is_open()) {
      auto [error, socket] =
          co_await acceptor_.async_accept(asio::as_tuple(use_awaitable));
      if (!acceptor_.is_open()) break;
      const bool has_room =
          (!error && shared_.peers.size() < limit) || CloseIdlest();
      if (error) {
        pause.expires_after(kLookInterval);
        co_await pause.async_wait(use_awaitable);
      } else if (has_room) {
        shared_.peers.push_back({beast::tcp_stream(std::move(socket))});
        asio::co_spawn(io_, Serve(std::prev(shared_.peers.end())),
                       asio::detached);
      }
    }
  }

  bool CloseIdlest() {
    const auto idlest =
        std::ranges::find_if(shared_.peers, [](const Peer& peer) {
          return !peer.served && peer.stream.socket().is_open();
        });
    if (idlest == shared_.peers.end()) return false;
    idlest->stream.close();
    return true;
  }

  // It always ends in an exception, of which the client needs no telling.
  awaitable<void> Serve(std::list<Peer>::iterator peer) {
    const absl::Cleanup forget = [this, peer] { shared_.peers.erase(peer); };
    peer->stream.socket().set_option(tcp::no_delay(true));
    peer->stream.socket().set_option(tcp::socket::keep_alive(true));
    if (!tls_) {
      Conversation<beast::tcp_stream> plain(shared_, peer, peer->stream);
      co_await plain.Run();
      co_return;
    }
    beast::ssl_stream<beast::tcp_stream&> stream(peer->stream, *tls_);
    peer->stream.expires_after(kStallLimit);
    co_await stream.async_handshake(asio::ssl::stream_base::server,
                                    use_awaitable);
    Conversation<decltype(stream)> secure(shared_, peer, stream);
    co_await secure.Run();
  }

  asio::io_context io_{1};
  Shared shared_;
  std::optional<asio::ssl::context> tls_;
  tcp::acceptor acceptor_;
  const Endpoint endpoint_;
  std::jthread thread_;  // Last, so that it is joined first.
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const Endpoint& endpoint, const TlsFiles& tls, Service& service) {
  INLAY_ASSIGN_OR_RETURN(const Endpoint resolved,
                         ResolveFreeEndpoint(endpoint));
  try {
    return std::unique_ptr<HttpServer>(
        new HttpServer(std::make_unique<State>(resolved, tls, service)));
  } catch (const beast::system_error& error) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ",
                                               resolved.ToString(), ": ",
                                               error.code().message()));
  }
}

HttpServer::HttpServer(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

HttpServer::~HttpServer() = default;

const Endpoint& HttpServer::endpoint() const { return state_->endpoint(); }

}  // namespace inlay
