// gRPC health checking.
//
// gRPC has this service built in, but on its callback API. That starts more
// threads to poll the same sockets, and every request then passes between them.
#ifndef SERVER_GRPC_HEALTH_H_
#define SERVER_GRPC_HEALTH_H_

#include <atomic>

#include "absl/synchronization/notification.h"
#include "proto/health.grpc.pb.h"
#include "server/service.h"

namespace inlay {

// Thread-safe.
class Health final : public grpc::health::v1::Health::Service {
 public:
  explicit Health(const inlay::Service& service) : service_(service) {}

  // It answers NOT_SERVING from now on. Call it once.
  void ReportStopping() { stopping_.Notify(); }

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  grpc::Status Check(grpc::ServerContext*, const Request*, Response*) override;
  grpc::Status Watch(grpc::ServerContext*, const Request*,
                     grpc::ServerWriter<Response>*) override;

  Response StatusOf(const Request& request) const;

  const inlay::Service& service_;
  absl::Notification stopping_;
  std::atomic<int> watchers_ = 0;
};

}  // namespace inlay

#endif  // SERVER_GRPC_HEALTH_H_
