#include "server/net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/threads.h"
#include "server/net/connection.h"

namespace inlay {
namespace {

namespace asio = boost::asio;
using Clock = ServerConnection::Clock;

// An idle client may never acknowledge the close, so the wait must be short.
constexpr std::chrono::seconds kCloseTimeout{1};
// For a connection that has been closed to give back its descriptor.
constexpr std::chrono::milliseconds kRoomTimeout{100};

// A thread, and the events of the connections that it serves.
class LoopThread {
 public:
  LoopThread() : thread_(&LoopThread::Run, this) {}
  ~LoopThread() { work_.reset(); }

  const std::shared_ptr<ServerConnection::Loop>& loop() const { return loop_; }

 private:
  void Run() {
    BlockSignals();  // OpenSSL does not send with MSG_NOSIGNAL.
    loop_->run();
  }

  const std::shared_ptr<ServerConnection::Loop> loop_ =
      std::make_shared<ServerConnection::Loop>(1);
  asio::executor_work_guard<ServerConnection::Loop::executor_type> work_{
      loop_->get_executor()};
  // Has the loop open its descriptors now, while there are some to be had.
  const asio::steady_timer first_user_{*loop_};
  std::jthread thread_;
};

void Configure(int socket) {
  const auto set = [socket](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  // Otherwise the kernel takes megabytes for each client that does not read.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 << 10);
}

}  // namespace

class PortListener::State {
 public:
  State(std::vector<ListeningSocket> sockets, Options options,
        ConnectionCounts& counts)
      : sockets_(std::move(sockets)),
        options_(std::move(options)),
        counts_(counts),
        loops_(options_.threads),
        sweeper_(
            Periodically(std::chrono::seconds(1), [this] { CloseStalled(); })),
        acceptor_(std::bind_front(&State::Accept, this)) {
    counts_.limit = options_.max_connections;
  }

  ~State() {
    acceptor_.request_stop();
    for (const ListeningSocket& socket : sockets_)
      shutdown(socket.descriptor, SHUT_RDWR);
    acceptor_.join();
    for (const ListeningSocket& socket : sockets_) close(socket.descriptor);

    std::unique_lock lock(mutex_);
    const auto all_gone = [this] { return connections_.empty(); };
    for (const auto& [connection, shared] : connections_) {
      connection->Post([weak = shared] {
        if (const auto alive = weak.lock()) alive->Stop();
      });
    }
    gone_.wait_for(lock, kCloseTimeout, all_gone);
    for (const auto& [connection, shared] : connections_) connection->Close();
    gone_.wait(lock, all_gone);
  }

  const std::vector<ListeningSocket>& sockets() const { return sockets_; }

 private:
  const Endpoint& endpoint() const { return sockets_.front().endpoint; }

  void Accept(const std::stop_token& stop) {
    std::vector<pollfd> waiting;
    waiting.reserve(sockets_.size());
    for (const ListeningSocket& socket : sockets_)
      waiting.push_back({socket.descriptor, POLLIN});
    while (!stop.stop_requested()) {
      // Without a free descriptor, accepting fails even if nobody is waiting.
      poll(waiting.data(), waiting.size(), -1);
      for (const pollfd& next : waiting) {
        if (next.revents != 0 && !AcceptOne(next.fd, stop))
          return options_.on_failure();
      }
    }
  }

  // Returns false if the port is broken.
  bool AcceptOne(int listening, const std::stop_token& stop) {
    const int socket =
        accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    const int error = errno;
    if (socket >= 0) Adopt(socket);
    if (socket >= 0 || stop.stop_requested() || Recover(error)) return true;
    Log(LogLevel::kError, "a port has stopped listening",
        {{"address", endpoint().ToString()}, {"reason", std::strerror(error)}});
    return false;
  }

  // Returns false if no later accept can succeed: see accept(2).
  bool Recover(int error) {
    if (error == EBADF || error == EINVAL || error == ENOTSOCK) return false;
    // Any other failure is of one connection, which its client has seen.
    if (error != EMFILE && error != ENFILE && error != ENOBUFS &&
        error != ENOMEM)
      return true;
    CountFailure(std::strerror(error));
    std::unique_lock lock(mutex_);
    CloseIdlest();
    gone_.wait_for(lock, kRoomTimeout);
    return true;
  }

  void CountFailure(const char* reason) {
    ++counts_.failed_accepts;
    LogLimited("cannot accept a connection",
               {{"address", endpoint().ToString()}, {"reason", reason}});
  }

  void Adopt(int socket) {
    if (!MakeRoom()) {
      ++counts_.crowded_out;
      close(socket);
      return;
    }
    Configure(socket);
    loops_.splice(loops_.end(), loops_, loops_.begin());
    std::shared_ptr<ServerConnection> connection;
    try {
      connection = std::make_shared<ServerConnection>(
          loops_.front().loop(), socket, std::bind_front(&State::Forget, this));
    } catch (const std::exception& error) {
      close(socket);
      return CountFailure(error.what());
    }
    {
      const std::lock_guard lock(mutex_);
      connections_.emplace(connection.get(), connection);
      ++counts_.open;
    }
    ServerConnection::Loop& loop = connection->loop();
    asio::co_spawn(loop, Serve(std::move(connection)), asio::detached);
  }

  ServerConnection::Awaitable<void> Serve(
      std::shared_ptr<ServerConnection> connection) {
    if (const TlsContext tls = options_.tls ? options_.tls() : nullptr) {
      const bool secured =
          co_await connection->Handshake(tls, options_.protocol.name);
      if (!secured) {
        ++counts_.bad_handshakes;
        LogLimited("a client failed its TLS handshake",
                   {{"address", endpoint().ToString()}});
        co_return;
      }
    }
    options_.protocol.serve(std::move(connection));
  }

  // Meanwhile, further clients wait in the kernel's queue.
  bool MakeRoom() {
    constexpr int kTries = 10;
    const auto has_room = [this] {
      return std::ssize(connections_) < options_.max_connections;
    };
    std::unique_lock lock(mutex_);
    for (int i = 0; i < kTries && !has_room(); ++i) {
      if (CloseIdlest())
        return gone_.wait_for(lock, ServerConnection::kLingerLimit, has_room);
      gone_.wait_for(lock, kRoomTimeout, has_room);
    }
    return has_room();
  }

  // It needs the lock. Returns false if none may be closed.
  bool CloseIdlest() {
    // Of each activity, in their order.
    using enum ServerConnection::Activity;
    std::array<ServerConnection*, static_cast<size_t>(kServed)> oldest{};
    size_t unused = 0;
    for (const auto& [connection, shared] : connections_) {
      const ServerConnection::Activity activity = connection->activity();
      if (connection->closed() || activity == kServed) continue;
      unused += activity == kUnused ? 1 : 0;
      ServerConnection*& own = oldest[static_cast<size_t>(activity)];
      if (own != nullptr && own->heard() <= connection->heard()) continue;
      // One whose thread has yet to read its first bytes is not silent.
      if (activity != kUnused || !connection->HasUnread()) own = connection;
    }
    // If they are few, each new one would be closed for the next.
    constexpr size_t kSparedShare = 4;
    if (unused < connections_.size() / kSparedShare)
      std::ranges::rotate(oldest, oldest.begin() + 1);
    const auto idlest = std::ranges::find_if(oldest, std::identity());
    if (idlest == oldest.end()) return false;
    (*idlest)->Close();
    ++counts_.crowded_out;
    return true;
  }

  void CloseStalled() {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    for (const auto& [connection, shared] : connections_) {
      if (connection->closed() || connection->deadline() > now) continue;
      connection->Close();
      ++counts_.stalled;
    }
  }

  void Forget(ServerConnection& connection) {
    const std::lock_guard lock(mutex_);
    counts_.open -= static_cast<int64_t>(connections_.erase(&connection));
    gone_.notify_all();
  }

  const std::vector<ListeningSocket> sockets_;
  const Options options_;
  ConnectionCounts& counts_;

  std::mutex mutex_;  // No connection is destroyed while it is held.
  std::unordered_map<ServerConnection*, std::weak_ptr<ServerConnection>>
      connections_ ABSL_GUARDED_BY(mutex_);
  std::condition_variable gone_;

  std::list<LoopThread> loops_;  // They take connections in turn.
  std::jthread sweeper_;
  std::jthread acceptor_;
};

absl::StatusOr<std::unique_ptr<PortListener>> PortListener::Start(
    const Endpoint& endpoint, Options options, ConnectionCounts& counts) {
  INLAY_ASSIGN_OR_RETURN(std::vector<ListeningSocket> sockets,
                         Listen(endpoint));
  return std::unique_ptr<PortListener>(new PortListener(
      std::make_unique<State>(std::move(sockets), std::move(options), counts)));
}

PortListener::PortListener(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

PortListener::~PortListener() = default;

std::vector<Endpoint> PortListener::endpoints() const {
  std::vector<Endpoint> endpoints;
  for (const ListeningSocket& socket : state_->sockets())
    endpoints.push_back(socket.endpoint);
  return endpoints;
}

}  // namespace inlay
