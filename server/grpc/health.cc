#include "server/grpc/health.h"

#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "proto/inference.grpc.pb.h"

namespace inlay {
namespace {

// Each holds one of gRPC's threads.
constexpr int kMaxWatchers = 1024;
// A blocking call is not told that its client has left, and has to look.
constexpr absl::Duration kLookInterval = absl::Seconds(1);

}  // namespace

Health::Response Health::StatusOf(const Request& request) const {
  Response response;
  if (!request.service().empty() &&
      request.service() !=
          inference::GRPCInferenceService::service_full_name()) {
    response.set_status(Response::SERVICE_UNKNOWN);
  } else {
    response.set_status(stopping_.HasBeenNotified() || !service_.ready()
                            ? Response::NOT_SERVING
                            : Response::SERVING);
  }
  return response;
}

grpc::Status Health::Check(grpc::ServerContext*, const Request* request,
                           Response* response) {
  *response = StatusOf(*request);
  if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
  return {grpc::StatusCode::NOT_FOUND, "the server has no such service"};
}

grpc::Status Health::Watch(grpc::ServerContext* context, const Request* request,
                           grpc::ServerWriter<Response>* writer) {
  const absl::Cleanup leave = [this] { --watchers_; };
  if (++watchers_ > kMaxWatchers) {
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "too many clients are watching the server's health"};
  }
  std::optional<Response::ServingStatus> told;
  const auto tell = [&] {
    const Response now = StatusOf(*request);
    if (std::exchange(told, now.status()) != now.status()) writer->Write(now);
  };
  do {
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
    tell();
  } while (!stopping_.WaitForNotificationWithTimeout(kLookInterval));
  tell();
  return {grpc::StatusCode::UNAVAILABLE, "the server is stopping"};
}

}  // namespace inlay
