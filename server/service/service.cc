#include "server/service/service.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/metrics/metrics.h"

namespace inlay {
namespace {

// Only inference has more than a few names and settings in its message.
constexpr int64_t kMaxOtherBytes = 64 << 10;

// Beyond one for each thread of the pool. The transfer budget lets only a few
// long tasks run at once, so short ones still find a thread.
constexpr int kSpareThreads = 8;
constexpr int kMaxProfiles = 8;  // At once.
// More than that and the calls that the loader lets wait, so that the rest can
// be refused at once.
constexpr int kLoadingThreads = 80;

QueueLimits LimitsOf(const RequestOptions& options, const Machine& machine) {
  // Nearly the default number of requests, if each is a 224 x 224 image.
  constexpr int64_t kAmpleBytes = int64_t{512} << 20;
  return {.requests = options.queue_requests,
          .bytes = options.queue_bytes.value_or(
              std::min(kAmpleBytes, machine.memory_bytes.amount / 16))};
}

ModelOptions WithPolicies(ModelOptions models, const Policies& policies) {
  models.settings.policies = policies;
  return models;
}

}  // namespace

Service::Service(const ServerOptions& options)
    : tracer_(options.tracing, options.slow_request_ms),
      credentials_(options.tls, options.token_file),
      strict_readiness_(options.models.strict_readiness),
      queue_requests_(options.requests.queue_requests),
      policies_(options.policies),
      runtime_(WithLog(options.runtime)),
      repository_(policies_.tritons_words ? "Request for unknown model: " : ""),
      max_message_bytes_(options.requests.max_message_bytes.value_or(std::min(
          int64_t{1} << 30, runtime_.machine().memory_bytes.amount / 32))),
      loader_(WithPolicies(options.models, policies_), runtime_, repository_),
      shared_memory_(options.requests.allows_shared_memory),
      sequences_({.count = options.requests.max_sequences,
                  .bytes = options.requests.state_bytes.value_or(
                      runtime_.machine().memory_bytes.amount / 16)}),
      metrics_(std::make_unique<Metrics>(
          Metrics::Sources{.runtime = runtime_,
                           .repository = repository_,
                           .admission = admission_,
                           .transfers = transfers_,
                           .sequences = sequences_,
                           .credentials = credentials_,
                           .tracer = tracer_},
          policies_.triton_metrics)),
      transfers_(LimitsOf(options.requests, runtime_.machine()).bytes),
      background_(runtime_.threads() + kSpareThreads),
      loading_pool_(kLoadingThreads),
      context_{.metrics = *metrics_,
               .sequences = sequences_,
               .background = background_,
               .runtime = runtime_,
               .transfer_limit = transfers_.limit(),
               .policies = policies_},
      admission_(LimitsOf(options.requests, runtime_.machine())) {
  repository_.Watch(std::bind_front(&Service::NoteServed, this));
}

// The loader may still be polling when the sequences go.
Service::~Service() { repository_.Watch(nullptr); }

void Service::NoteServed(const std::string& name, const ModelStatus& status) {
  bool served = false;
  bool keeps_sequences = false;
  for (const auto& [number, version] : status.versions) {
    served |= version.model != nullptr;
    keeps_sequences |= version.model && version.model->sequence_rules;
  }
  sequences_.NoteServed(name, served, keeps_sequences);
}

absl::Status Service::CheckAccess(Access access,
                                  absl::string_view authorization) {
  if (access == Access::kOpen) return absl::OkStatus();
  if (!credentials_.Accepts(authorization)) {
    metrics_->RecordRefusal("", Refusal::kToken);
    return absl::UnauthenticatedError(
        authorization.empty()
            ? "the call needs the header \"authorization: Bearer TOKEN\""
            : "the authorization header does not hold the right bearer token");
  }
  if (access == Access::kToken || !starting_) return absl::OkStatus();
  return absl::UnavailableError(
      "the server is still loading its models; wait for /v2/health/ready");
}

int64_t Service::size_limit(CallKind kind) const {
  // Protobuf can hold no longer message.
  constexpr int64_t kMost = std::numeric_limits<int>::max();
  return kind == CallKind::kInference ? std::min(max_message_bytes_, kMost)
                                      : kMaxOtherBytes;
}

absl::Status Service::CheckSize(CallKind kind, int64_t message_bytes) {
  if (message_bytes <= size_limit(kind)) return absl::OkStatus();
  CountTooLarge();
  // Inflating stops one byte past the limit.
  const bool is_cut_short = message_bytes == size_limit(kind) + 1;
  return absl::ResourceExhaustedError(
      kind == CallKind::kInference
          ? absl::StrCat("the request has ", is_cut_short ? "at least " : "",
                         message_bytes, " bytes, but the limit is ",
                         size_limit(kind), " (--max-message-size)")
          : absl::StrCat("a call other than inference is limited to ",
                         size_limit(kind), " bytes"));
}

absl::Status Service::RefuseForRoom() {
  metrics_->RecordRefusal("", Refusal::kTransfers);
  constexpr char kReason[] =
      "too many large requests and replies are in transfer at once "
      "(--queue-size)";
  LogLimited("refused a request", {{"reason", kReason}});
  return {policies_.overload_code, kReason};
}

void Service::CountTooLarge() {
  metrics_->RecordRefusal("", Refusal::kMessageSize);
}

void Service::CountTooManyCalls() {
  metrics_->RecordRefusal("", Refusal::kCalls);
}

void Service::Infer(InferCall& call) {
  if (const absl::Status refusal = Admit(call); !refusal.ok())
    Reject(call, refusal);
}

void Service::Reject(InferCall& call, const absl::Status& error) {
  const std::string& name = call.model_name();
  sequences_.Close({name, call.model_version(), call.sequence_id()});
  if (const absl::StatusOr<ModelHandle> model =
          repository_.Find(name, call.model_version());
      model.ok()) {
    metrics_->RecordFailure(**model, error, {});
    call.record().Identify(name, (*model)->version, call.id());
  } else {
    const std::string listed = repository_.Lists(name) ? name : "";
    metrics_->RecordFailure(listed, error.code());
    call.record().Identify(listed, "", call.id());
  }
  call.record().status = error.code();
  call.Fail(error);
}

absl::Status Service::Admit(InferCall& call) {
  const Admission::Permit awaited = std::move(call.awaited);
  ModelHandle model = call.TakeModel();
  if (!model) {
    INLAY_ASSIGN_OR_RETURN(
        model, repository_.Find(call.model_name(), call.model_version()));
  }
  INLAY_ASSIGN_OR_RETURN(RequestParameters parameters, call.Parameters());
  const SequenceFlags& flags = parameters.sequence;
  if (model->sequence_rules && model->sequence_rules->needs_id &&
      !flags.has_id()) {
    return Invalid("model ", Quote(model->name),
                   " keeps sequences, so a request needs a sequence_id");
  }
  if (flags.has_id() && !flags.start) {
    if (ModelHandle first =
            sequences_.ModelOf({model->name, call.model_version(), flags.id}))
      model = std::move(first);
  }
  call.record().Identify(model->name, model->version, call.id());
  const QueueLevel level = model->queue_policy.LevelOf(parameters);
  const int64_t bytes = call.bytes();
  absl::StatusOr<Admission::Permit> permit = admission_.Admit(
      *model, level, call.client()->queued(), bytes, !awaited.empty());
  if (permit.ok()) {
    SubmitRequest(call,
                  {.model = std::move(model),
                   .parameters = std::move(parameters),
                   .level = level,
                   .bytes = bytes,
                   .permit = *std::move(permit)},
                  context_);
    return absl::OkStatus();
  }
  if (absl::IsUnavailable(permit.status())) {
    metrics_->RecordRefusal(model->name, Refusal::kStopping);
    return permit.status();
  }
  metrics_->RecordRefusal(model->name, Refusal::kQueueFull);
  return {policies_.overload_code, permit.status().message()};
}

absl::StatusOr<std::vector<ModelProfile>> Service::Profile(
    const ModelHandle& model, double seconds, const std::stop_token& stop) {
  constexpr double kMaxSeconds = 60;  // It holds a thread.
  if (std::isnan(seconds) || seconds <= 0 || seconds > kMaxSeconds)
    return Invalid("expected a profile's seconds to be above 0 and at most ",
                   kMaxSeconds, ", got ", seconds);
  const absl::Cleanup leave = [this] { --profiles_; };
  if (++profiles_ > kMaxProfiles) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxProfiles, " profiles are being taken already"));
  }
  return ProfileModel(*model, std::chrono::duration<double>(seconds), [&] {
    return stopping() || stop.stop_requested() ||
           repository_.Find(model->name, model->version).value_or(nullptr) !=
               model;
  });
}

void Service::CountUnread(const absl::Status& error) {
  metrics_->RecordFailure("", error.code());
}

}  // namespace inlay
