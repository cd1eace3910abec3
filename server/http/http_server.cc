#include "server/http/http_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/ssl/ssl_stream.hpp>
#include <optional>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/tensor/status.h"
#include "server/http/conversation.h"

namespace inlay {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using conversation::Conversation;
using conversation::kLookInterval;
using conversation::kStallLimit;
using conversation::Peer;
using conversation::Shared;

constexpr rlim_t kMaxConnections = 10'000;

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
        shared_.peers.push_back({.stream = beast::tcp_stream(std::move(socket)),
                                 .heard = std::chrono::steady_clock::now()});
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
