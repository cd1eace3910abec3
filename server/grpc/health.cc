#include "server/grpc/health.h"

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
    response.set_status(stopping_.HasBeenNotified() ? Response::NOT_SERVING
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
  const Response first = StatusOf(*request);
  writer->Write(first);
  while (!stopping_.WaitForNotificationWithTimeout(kLookInterval)) {
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
  }
  if (first.status() == Response::SERVING) writer->Write(StatusOf(*request));
  return {grpc::StatusCode::UNAVAILABLE, "the server is stopping"};
}

}  // namespace inlay
