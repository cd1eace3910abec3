// A whole server: the pool, the models, the service and its listeners.
#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "engine/session.h"
#include "server/endpoint.h"

namespace inlay {

struct ServerOptions {
  std::string path = ".";  // A model file, or a folder of them.
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int metrics_port = 8002;
  RuntimeOptions runtime;
};

class Server {
 public:
  // Loads every model and only then listens, so an open port means ready.
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);

  // Refuses new requests, gives those in progress a few seconds to finish, and
  // cancels the rest.
  ~Server();

  // With the port that was bound.
  const Endpoint& grpc_endpoint() const;

 private:
  struct State;

  explicit Server(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // SERVER_SERVER_H_
