#include "server/grpc/unary_call.h"

#include <string>
#include <utility>

namespace inlay {

absl::Status ParseMessage(const Payload& message,
                          google::protobuf::Message& parsed) {
  if (parsed.ParseFromString(message.bytes())) return absl::OkStatus();
  return Invalid("the message is not a valid ",
                 std::string(parsed.GetDescriptor()->name()));
}

void UnaryCall::OnMessage(Payload message) {
  if (method().pool == nullptr)
    return Conclude(answer_(service(), message, stop()));
  set_served(true);
  (service().*method().pool)().Post(
      [this, self = shared_from_this(), held = std::move(message)]() mutable {
        Reply reply =
            ended() ? absl::CancelledError() : answer_(service(), held, stop());
        held.Clear();
        Post([this, reply = std::move(reply)] { Conclude(reply); });
      });
}

void UnaryCall::Conclude(const Reply& reply) {
  set_served(false);
  if (reply.ok()) SendMessage(**reply);
  Finish(reply.status());
}

}  // namespace inlay
