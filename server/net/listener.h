// Accepts one port's connections, bounds them, and runs the threads that serve
// them.
#ifndef SERVER_NET_LISTENER_H_
#define SERVER_NET_LISTENER_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/connection_counts.h"
#include "server/base/credentials.h"
#include "server/base/endpoint.h"

namespace inlay {

class ServerConnection;

// How long a client may make no progress with what it has begun.
inline constexpr std::chrono::seconds kStallLimit{60};

// How a port talks to its clients.
struct Protocol {
  const char* name;  // For ALPN.
  // Called on the connection's own thread, which must never block. The socket
  // is closed when the last pointer goes.
  std::function<void(std::shared_ptr<ServerConnection>)> serve;
};

// At its limit, a new connection takes the place of the one that has been
// silent longest.
class PortListener {
 public:
  struct Options {
    Protocol protocol;
    int threads = 1;
    int64_t max_connections = 1;
    // Asked for each connection. None, or a null result, means plain text.
    std::function<TlsContext()> tls;
    // Called on any thread, if the port can never accept again.
    std::function<void()> on_failure;
  };

  // `counts` must outlive the result.
  static absl::StatusOr<std::unique_ptr<PortListener>> Start(
      const Endpoint& endpoint, Options options, ConnectionCounts& counts);

  // Gives its connections a moment to finish, closes those that remain, and
  // waits for their requests to end.
  ~PortListener();

  // With numeric hosts, and the port that was bound. There is at least one.
  std::vector<Endpoint> endpoints() const;

 private:
  class State;

  explicit PortListener(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // SERVER_NET_LISTENER_H_
