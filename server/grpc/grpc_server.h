// The service over gRPC, with health checking and reflection.
#ifndef SERVER_GRPC_GRPC_SERVER_H_
#define SERVER_GRPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/credentials.h"
#include "server/endpoint.h"
#include "server/service.h"

namespace inlay {

class GrpcServer {
 public:
  // `tls` holds PEM text, or is empty for plain text. `service` must outlive
  // the result.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      const Endpoint& endpoint, const TlsFiles& tls, int connection_age_ms,
      Service& service);

  // Gives replies a moment to be sent, cancels the calls that remain, and waits
  // for them to end.
  ~GrpcServer();

  // With the port that was bound.
  const Endpoint& endpoint() const;

  // Makes health checks answer NOT_SERVING from now on.
  void ReportStopping();

 private:
  struct State;

  explicit GrpcServer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_GRPC_SERVER_H_
