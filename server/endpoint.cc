#include "server/endpoint.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

absl::Status TryBind(const addrinfo& address, absl::string_view context) {
  const int fd = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return absl::ErrnoToStatus(errno, context);
  const absl::Cleanup close_socket = [fd] { close(fd); };
  // As the listeners do, so that a previous server's connections are no bar.
  const int on = 1;
  if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(fd, address.ai_addr, address.ai_addrlen) != 0) {
    const int error = errno;
    const absl::Status status = absl::ErrnoToStatus(error, context);
    if (error != EADDRINUSE) return status;
    return {status.code(),
            absl::StrCat(status.message(), " (is another server running?)")};
  }
  return absl::OkStatus();
}

}  // namespace

std::string Endpoint::ToString() const { return absl::StrCat(host, ":", port); }

absl::StatusOr<Endpoint> ResolveFreeEndpoint(const Endpoint& endpoint) {
  const std::string context =
      absl::StrCat("cannot listen on ", endpoint.ToString());
  const addrinfo hints{.ai_flags = AI_NUMERICSERV,
                       .ai_family = AF_INET,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(endpoint.host.c_str(),
                      absl::StrCat(endpoint.port).c_str(), &hints, &found)) {
    return Invalid(context,
                   ": the host has no IPv4 address: ", gai_strerror(error));
  }
  const absl::Cleanup free_addresses = [found] { freeaddrinfo(found); };
  const addrinfo& address = *found;
  INLAY_RETURN_IF_ERROR(TryBind(address, context));

  char host[NI_MAXHOST];
  if (const int error = getnameinfo(address.ai_addr, address.ai_addrlen, host,
                                    sizeof(host), nullptr, 0, NI_NUMERICHOST)) {
    return Invalid(context, ": ", gai_strerror(error));
  }
  return Endpoint{host, endpoint.port};
}

}  // namespace inlay
