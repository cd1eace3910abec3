#include "server/service.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"
#include "server/credentials.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/request.h"

namespace inlay {
namespace {

QueueLimits LimitsOf(const RequestOptions& options, const Machine& machine) {
  // Nearly the default number of requests, if each is a 224 x 224 image.
  constexpr int64_t kAmpleBytes = int64_t{512} << 20;
  return {.requests = options.queue_requests,
          .bytes = options.queue_bytes.value_or(
              std::min(kAmpleBytes, machine.memory_bytes.amount / 8))};
}

RuntimeOptions WithLog(RuntimeOptions options) {
  options.warn_of_cache_dir = [](const absl::Status& problem) {
    Log(LogLevel::kWarning, "doing without the compile cache",
        {{"reason", problem.message()}});
  };
  return options;
}

}  // namespace

Service::Service(const ServerOptions& options, std::string token)
    : token_(std::move(token)),
      max_message_bytes_(options.requests.max_message_bytes),
      runtime_(WithLog(options.runtime)),
      loader_(options.models, runtime_, repository_),
      admission_(LimitsOf(options.requests, runtime_.machine())) {
  metrics_ = std::make_shared<Metrics>(runtime_, repository_, admission_);
}

absl::Status Service::Screen(absl::string_view authorization,
                             int64_t message_bytes) {
  if (!token_.empty() && !BearsToken(authorization, token_)) {
    metrics_->RecordRefusal("", Refusal::kToken);
    return absl::UnauthenticatedError(
        authorization.empty()
            ? "the call needs the header \"authorization: Bearer TOKEN\""
            : "the authorization header does not hold the right bearer token");
  }
  if (message_bytes > max_message_bytes_) {
    metrics_->RecordRefusal("", Refusal::kMessageSize);
    return absl::ResourceExhaustedError(absl::StrCat(
        "the request has ", message_bytes, " bytes, but the limit is ",
        max_message_bytes_, " (--max-message-size)"));
  }
  return absl::OkStatus();
}

void Service::Infer(InferCall& call) {
  absl::StatusOr<ModelHandle> model =
      repository_.Find(call.model_name(), call.model_version());
  if (!model.ok()) {
    const bool listed = repository_.Lists(call.model_name());
    metrics_->RecordFailure(listed ? call.model_name() : "",
                            model.status().code());
    return call.Fail(model.status());
  }
  absl::StatusOr<Admission::Ticket> ticket =
      admission_.Admit((*model)->name, call.bytes());
  if (ticket.ok()) {
    return SubmitRequest(call, *std::move(model), *std::move(ticket),
                         *metrics_);
  }
  const absl::Status& error = ticket.status();
  metrics_->RecordFailure((*model)->name, error.code());
  metrics_->RecordRefusal((*model)->name, absl::IsUnavailable(error)
                                              ? Refusal::kStopping
                                              : Refusal::kQueueFull);
  call.Fail(error);
}

void Service::Reject(InferCall& call, const absl::Status& error) {
  metrics_->RecordFailure("", error.code());
  call.Fail(error);
}

}  // namespace inlay
