// Methods that are a plain function from one message to another.
#ifndef SERVER_GRPC_UNARY_CALL_H_
#define SERVER_GRPC_UNARY_CALL_H_

#include <google/protobuf/message.h>

#include <memory>
#include <stop_token>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/tensor/status.h"
#include "server/admission/payload.h"
#include "server/grpc/call.h"
#include "server/grpc/method.h"

namespace inlay {

// Fails with INVALID_ARGUMENT, which names the type of `parsed`.
absl::Status ParseMessage(const Payload& message,
                          google::protobuf::Message& parsed);

// Use Unary, below.
class UnaryCall final : public Call {
 public:
  using Reply = absl::StatusOr<std::unique_ptr<google::protobuf::MessageLite>>;
  using Answer = Reply (*)(Service&, const Payload&, const std::stop_token&);

  UnaryCall(GrpcPort& port, const Method& method, Answer answer)
      : Call(port, method), answer_(answer) {}

  template <typename Request, typename Response, typename... Stop>
  static Reply Apply(absl::StatusOr<Response> (*function)(Service&,
                                                          const Request&,
                                                          const Stop&...),
                     Service& service, const Payload& message,
                     [[maybe_unused]] const std::stop_token& stop) {
    Request request;
    INLAY_RETURN_IF_ERROR(ParseMessage(message, request));
    INLAY_ASSIGN_OR_RETURN(Response response,
                           function(service, request, Stop(stop)...));
    return std::make_unique<Response>(std::move(response));
  }

 private:
  void OnMessage(Payload message) override;
  void Conclude(const Reply& reply);

  const Answer answer_;
};

// A method's `open`, for a function of this form:
//
//   absl::StatusOr<Response> Function(Service&, const Request&);
//
// One that waits may also take a std::stop_token, for when its client has gone.
template <auto kFunction>
std::shared_ptr<Call> Unary(GrpcPort& port, const Method& method) {
  return std::make_shared<UnaryCall>(
      port, method,
      [](Service& service, const Payload& message,
         const std::stop_token& stop) {
        return UnaryCall::Apply(kFunction, service, message, stop);
      });
}

}  // namespace inlay

#endif  // SERVER_GRPC_UNARY_CALL_H_
