// One row of an API's table of gRPC methods.
#ifndef SERVER_GRPC_METHOD_H_
#define SERVER_GRPC_METHOD_H_

#include <memory>

#include "absl/strings/string_view.h"
#include "server/service/service.h"

namespace inlay {

class Call;
struct GrpcPort;

struct Method {
  absl::string_view service;  // With its package.
  absl::string_view name;
  // Makes the object for one call: Unary<Function>, or Open<a subclass of
  // Call>.
  std::shared_ptr<Call> (*open)(GrpcPort& port, const Method& method);
  // Chooses the limit on a message, and whether a refusal is counted as a
  // failed inference.
  CallKind kind = CallKind::kOther;
  Access access = Access::kModels;
  bool many_requests = false;
  // The threads on which to call a unary function that may be slow.
  BackgroundPool& (Service::*pool)() = nullptr;
};

template <typename Subclass>
std::shared_ptr<Call> Open(GrpcPort& port, const Method& method) {
  return std::make_shared<Subclass>(port, method);
}

}  // namespace inlay

#endif  // SERVER_GRPC_METHOD_H_
