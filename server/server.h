// A whole server: the pool, the models, the service and its listeners.
#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/base/endpoint.h"
#include "server/base/options.h"

namespace inlay {

class Server {
 public:
  // Returns once it listens and has loaded its models.
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);

  // Reads the certificates and the token again. No call is dropped.
  void ReloadCredentials();

  // Refuses new requests, gives those in progress the exit timeout to finish,
  // and cancels the rest. Only the metrics are served after it.
  void Stop();

  ~Server();  // Stops it first.

  // With the port that was bound. It must be on.
  Endpoint http_endpoint() const;
  Endpoint grpc_endpoint() const;

 private:
  struct State;

  explicit Server(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // SERVER_SERVER_H_
