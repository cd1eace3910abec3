// The service over HTTP/1.1.
#ifndef SERVER_HTTP_HTTP_SERVER_H_
#define SERVER_HTTP_HTTP_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/credentials.h"
#include "server/endpoint.h"
#include "server/service.h"

namespace inlay {

// One thread serves every connection. Whatever could hold it up, such as a
// large body or a load, goes to others.
class HttpServer {
 public:
  // `tls` holds PEM text, or is empty for plain text. `service` must outlive
  // the result.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const Endpoint& endpoint, const TlsFiles& tls, Service& service);

  // Closes its connections, and waits for their requests to end.
  ~HttpServer();

  // With the port that was bound.
  const Endpoint& endpoint() const;

 private:
  class State;

  explicit HttpServer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // SERVER_HTTP_HTTP_SERVER_H_
