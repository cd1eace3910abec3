// Addresses to listen on.
#ifndef SERVER_ENDPOINT_H_
#define SERVER_ENDPOINT_H_

#include <string>

#include "absl/status/statusor.h"

namespace inlay {

struct Endpoint {
  std::string host;
  int port = 0;  // 0 asks the system for a free one.

  // "127.0.0.1:8001".
  std::string ToString() const;
};

// Returns `endpoint` with a numeric host, having checked that it can be bound.
// The host is IPv4, because Debian builds the metrics server without IPv6.
//
// Neither gRPC nor the metrics server says why it could not listen, and gRPC is
// content with any one of a name's addresses, so it would start beside another
// server that holds the rest.
absl::StatusOr<Endpoint> ResolveFreeEndpoint(const Endpoint& endpoint);

}  // namespace inlay

#endif  // SERVER_ENDPOINT_H_
