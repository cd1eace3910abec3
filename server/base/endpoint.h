// Addresses to listen on.
#ifndef SERVER_BASE_ENDPOINT_H_
#define SERVER_BASE_ENDPOINT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inlay {

struct Endpoint {
  std::string host;
  int port = 0;  // 0 asks the system for a free one.

  // "127.0.0.1:8001", or "[::1]:8001".
  std::string ToString() const;
};

struct ListeningSocket {
  int descriptor;     // The caller closes it. It does not block.
  Endpoint endpoint;  // With a numeric host, and the port that was bound.
};

// Listens on one port of the host's first IPv4 address and of its first IPv6
// one, in that order, as far as this machine has them. "localhost" is both
// loopback addresses, and "::" is every address of both kinds.
absl::StatusOr<std::vector<ListeningSocket>> Listen(const Endpoint& endpoint);

}  // namespace inlay

#endif  // SERVER_BASE_ENDPOINT_H_
