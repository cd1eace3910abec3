#include "server/base/endpoint.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

std::string HostFor(int family, absl::string_view host) {
  host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  if (host == "localhost") return family == AF_INET ? "127.0.0.1" : "::1";
  return std::string(host == "::" && family == AF_INET ? "0.0.0.0" : host);
}

// Null if the host has no address of this family.
AddressList Resolve(int family, const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV,
                       .ai_family = family,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(HostFor(family, endpoint.host).c_str(),
                  absl::StrCat(endpoint.port).c_str(), &hints, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

// Appends the socket to `sockets`. Returns 0, or the system's error.
int Bind(const addrinfo& address, std::vector<ListeningSocket>& sockets) {
  const int fd =
      socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return errno;
  const auto turn_on = [fd](int level, int name) {
    const int one = 1;
    return setsockopt(fd, level, name, &one, sizeof(one)) == 0;
  };
  sockaddr_storage storage{};
  auto* bound = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  // With SO_REUSEADDR, a previous server's connections are no bar. With
  // TCP_DEFER_ACCEPT, a client is accepted with its first bytes, or else after
  // a second, so a flood of silent ones cannot have it closed before it speaks.
  if (!turn_on(SOL_SOCKET, SO_REUSEADDR) ||
      !turn_on(IPPROTO_TCP, TCP_DEFER_ACCEPT) ||
      (address.ai_family == AF_INET6 && !turn_on(IPPROTO_IPV6, IPV6_V6ONLY)) ||
      bind(fd, address.ai_addr, address.ai_addrlen) != 0 ||
      listen(fd, SOMAXCONN) != 0 || getsockname(fd, bound, &size) != 0) {
    const int error = errno;
    close(fd);
    return error;
  }
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "0";
  getnameinfo(bound, size, host, sizeof(host), port, sizeof(port),
              NI_NUMERICHOST | NI_NUMERICSERV);
  sockets.push_back({fd, {host, std::stoi(port)}});
  return 0;
}

}  // namespace

std::string Endpoint::ToString() const {
  const bool needs_brackets =
      absl::StrContains(host, ':') && !host.starts_with('[');
  return absl::StrCat(needs_brackets ? "[" + host + "]" : host, ":", port);
}

absl::StatusOr<std::vector<ListeningSocket>> Listen(const Endpoint& endpoint) {
  std::vector<ListeningSocket> sockets;
  absl::Status failure = Invalid("cannot listen on ", endpoint.ToString(),
                                 ": the host has no address");
  Endpoint next = endpoint;
  for (const int family : {AF_INET, AF_INET6}) {
    const AddressList address = Resolve(family, next);
    if (!address) continue;
    const int error = Bind(*address, sockets);
    if (error == 0) {
      next.port = sockets.back().endpoint.port;
      continue;
    }
    failure = absl::ErrnoToStatus(
        error, "cannot listen on " +
                   Endpoint{HostFor(family, next.host), next.port}.ToString());
    if (error == EAFNOSUPPORT || error == EADDRNOTAVAIL) continue;
    for (const ListeningSocket& socket : sockets) close(socket.descriptor);
    if (error != EADDRINUSE) return failure;
    // The port that was free in the first family is taken in this one.
    if (endpoint.port == 0 && !sockets.empty()) return Listen(endpoint);
    return absl::Status(
        failure.code(),
        absl::StrCat(failure.message(), " (is another server running?)"));
  }
  if (sockets.empty()) return failure;
  return sockets;
}

}  // namespace inlay
