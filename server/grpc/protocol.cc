#include "server/grpc/protocol.h"

#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/grpc/call.h"
#include "server/grpc/health.h"
#include "server/grpc/reflection.h"

// Protobuf logs through Abseil from version 22.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include "absl/log/globals.h"
#endif

namespace inlay {
namespace {

// It would write to standard error for each request with text that is not
// UTF-8.
void SilenceProtobuf() {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  google::protobuf::SetLogHandler(nullptr);
#endif
}

class UnknownCall final : public Call {
 public:
  using Call::Call;

 private:
  void OnStart(const Headers& headers) override {
    Finish(Unsupported("the method ", Quote(headers[":path"]),
                       " is not implemented by this server"));
  }
  void OnMessage(Payload) override {}
};

constexpr Method kUnknownMethod = {.open = Open<UnknownCall>,
                                   .access = Access::kOpen};

const Method& MethodAt(const GrpcPort& port, absl::string_view path) {
  for (const Method& method : port.methods) {
    absl::string_view rest = path;
    if (absl::ConsumePrefix(&rest, "/") &&
        absl::ConsumePrefix(&rest, method.service) &&
        absl::ConsumePrefix(&rest, "/") && rest == method.name)
      return method;
  }
  return kUnknownMethod;
}

}  // namespace

Protocol GrpcProtocol(Service& service, std::vector<Method> methods,
                      ConnectionTimes times) {
  SilenceProtobuf();
  const std::shared_ptr<GrpcPort> port(
      new GrpcPort{.service = service, .methods = std::move(methods)});
  for (const Method& method : port->methods) {
    if (std::ranges::count(port->api_services, method.service) == 0)
      port->api_services.push_back(method.service);
  }
  for (const absl::Span<const Method> table :
       {HealthMethods(), ReflectionMethods()})
    port->methods.insert(port->methods.end(), table.begin(), table.end());
  // A stream that is not being read must have room for this much. The most lets
  // an image arrive with no wait for a larger window.
  const int64_t window =
      std::clamp<int64_t>(service.transfer_limit() / 512, 64 << 10, 1 << 20);
  return Http2Protocol(service, {.open =
                                     [port](const Headers& headers) {
                                       const Method& method =
                                           MethodAt(*port, headers[":path"]);
                                       return method.open(*port, method);
                                     },
                                 .window_bytes = static_cast<int32_t>(window),
                                 .times = times});
}

}  // namespace inlay
