#include "server/grpc/health.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "engine/tensor/status.h"
#include "proto/health.pb.h"
#include "server/grpc/call.h"
#include "server/grpc/unary_call.h"

namespace inlay {
namespace {

using HealthRequest = grpc::health::v1::HealthCheckRequest;
using HealthResponse = grpc::health::v1::HealthCheckResponse;

HealthResponse HealthOf(const Service& service, bool is_known) {
  HealthResponse response;
  response.set_status(!is_known         ? HealthResponse::SERVICE_UNKNOWN
                      : service.ready() ? HealthResponse::SERVING
                                        : HealthResponse::NOT_SERVING);
  return response;
}

// Whether it asks about the whole server, or about one of its APIs.
absl::StatusOr<bool> NamesKnownService(const GrpcPort& port,
                                       const Payload& message) {
  HealthRequest request;
  INLAY_RETURN_IF_ERROR(ParseMessage(message, request));
  return request.service().empty() ||
         std::ranges::count(port.api_services, request.service()) != 0;
}

class CheckCall final : public Call {
 public:
  using Call::Call;

 private:
  void OnMessage(Payload message) override {
    const absl::StatusOr<bool> is_known = NamesKnownService(port(), message);
    if (!is_known.ok()) return Finish(is_known.status());
    if (!*is_known)
      return Finish(absl::NotFoundError("the server has no such service"));
    SendMessage(HealthOf(service(), /*is_known=*/true));
    Finish(absl::OkStatus());
  }
};

// Sends the server's health, and then each change.
class WatchCall final : public Call {
 public:
  WatchCall(GrpcPort& port, const Method& method) : Call(port, method) {
    ++port.watchers;
  }
  ~WatchCall() override { --port().watchers; }

 private:
  static constexpr int kMaxWatchers = 1024;

  // A balancer should hear of a stop before the port closes.
  Clock::duration look_interval() const override {
    return std::chrono::milliseconds(100);
  }

  void OnMessage(Payload message) override {
    if (port().watchers > kMaxWatchers) {
      service().CountTooManyCalls();
      return Finish(absl::ResourceExhaustedError(
          "too many clients are watching the server's health"));
    }
    const absl::StatusOr<bool> is_known = NamesKnownService(port(), message);
    if (!is_known.ok()) return Finish(is_known.status());
    is_known_ = *is_known;
    OnLook();
  }

  void OnLook() override {
    if (!is_known_) return;
    const bool stopping = service().stopping();
    const HealthResponse health = HealthOf(service(), *is_known_);
    if (std::exchange(told_, health.status()) != health.status())
      SendMessage(health);
    if (stopping) Finish(absl::UnavailableError("the server is stopping"));
  }

  void OnServerStop() override { OnLook(); }

  std::optional<bool> is_known_;  // None until the request has come.
  std::optional<HealthResponse::ServingStatus> told_;
};

constexpr absl::string_view kHealthService = "grpc.health.v1.Health";
constexpr Method kHealthMethods[] = {
    {.service = kHealthService,
     .name = "Check",
     .open = Open<CheckCall>,
     .access = Access::kOpen},
    {.service = kHealthService,
     .name = "Watch",
     .open = Open<WatchCall>,
     .access = Access::kOpen},
};

}  // namespace

absl::Span<const Method> HealthMethods() { return kHealthMethods; }

}  // namespace inlay
