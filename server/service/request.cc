#include "server/service/request.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/heap.h"
#include "server/base/log.h"
#include "server/base/runtime.h"
#include "server/metrics/metrics.h"
#include "server/model/servable.h"
#include "server/service/reply.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

// Clients' own mistakes and departures are counted, but would flood the log.
bool IsWorthLogging(const absl::Status& status) {
  return !absl::IsInvalidArgument(status) && !absl::IsCancelled(status) &&
         !absl::IsDeadlineExceeded(status) && !absl::IsUnavailable(status);
}

// What a client holds for a few calls that have no large message.
constexpr int64_t kFewBytes = 16 * kBookkeepingBytes;

absl::Status CancelledWithoutRoom() {
  return absl::CancelledError("it was cancelled while its reply had no room");
}

// The invocation for a client's call. Deletes itself when it ends.
class AdmittedRequest final : public Invocation, public Sequences::Request {
 public:
  AdmittedRequest(InferCall& call, Admitted admitted,
                  const RequestContext& context)
      : call_(call),
        context_(context),
        model_(std::move(admitted.model)),
        parameters_(std::move(admitted.parameters)),
        level_(admitted.level),
        bytes_(admitted.bytes),
        permit_(std::move(admitted.permit)) {}

  void Submit() {
    if (in_sequence()) return context_.sequences.Add(key(), *this);
    Run(model_->sequence_rules ? model_->sequence_rules->InitialState()
                               : Sequences::State());
  }

 private:
  bool in_sequence() const {
    return model_->sequence_rules && flags().has_id();
  }
  Sequences::Key key() const {
    return {model_->name, call_.model_version(), flags().id};
  }

  // What its sequence calls.

  const SequenceFlags& flags() const override { return parameters_.sequence; }
  const ModelHandle& model() const override { return model_; }
  bool cancelled() const override { return stop().stop_requested(); }

  void Run(Sequences::State state) override {
    inputs_ = std::move(state);
    interface_.servable.Submit(*this);
  }

  void Abandon(const absl::Status& error) override {
    const std::unique_ptr<AdmittedRequest> self(this);
    Fail(error);
  }

  // What its servable calls.

  const RequestParameters& parameters() const override { return parameters_; }
  uint64_t priority() const override { return level_.priority; }
  Clock::time_point deadline() const override { return call_.deadline(); }
  std::stop_token stop() const override { return call_.stop(); }
  bool streams() const override { return call_.stream() != nullptr; }
  int64_t bytes() const override { return bytes_; }
  // One that has waited is submitted by a thread with other work to do.
  bool is_small() const override {
    return bytes_ <= kSmallInvocationBytes && !in_sequence() && !begun_;
  }
  Span* span() const override { return span_; }

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    HeapTrimmer::IncludeThisThread();
    times_.queue += Lap("queue");
    if (begun_) return inputs_;  // It has waited for room.
    const absl::Status in_time =
        level_.CheckWait(times_.queue, context_.policies.timeout_code);
    timed_out_ = !in_time.ok();
    if (timed_out_) return in_time;
    begun_ = true;
    permit_.Begin();
    INLAY_RETURN_IF_ERROR(reply_.Select());
    INLAY_ASSIGN_OR_RETURN(
        std::vector<NamedTensor> sent,
        call_.DecodeInputs(interface_.signature.inputs.specs));
    record_.NoteInputs(sent, interface_.signature.inputs.specs);
    context_.metrics.RecordInputs(*model_, sent);
    INLAY_ASSIGN_OR_RETURN(items_, interface_.signature.ToModel(sent));
    if (model_->sequence_rules)
      INLAY_RETURN_IF_ERROR(model_->sequence_rules->AddControls(flags(), sent));
    std::ranges::move(inputs_, std::back_inserter(sent));
    inputs_ = std::move(sent);
    times_.input = Lap();
    return inputs_;
  }

  // Any of a sequence's may be its next state.
  bool wants_output(int output) const override {
    return model_->sequence_rules || reply_.IsSelected(output);
  }

  absl::StatusOr<void*> AllocateOutput(int output, size_t bytes) override {
    absl::StatusOr<void*> memory = reply_.Allocate(output, bytes);
    error_.Update(memory.status());
    return memory;
  }

  // It stays in the queue's count while it waits, as it has more to compute.
  void Emit(Outputs partial, Resume when_sent) override {
    times_.infer += Lap();
    record_.times = times_;
    emitted_ = true;
    when_sent_ = std::move(when_sent);
    if (!streams())
      error_.Update(
          Invalid("it gives several replies to a request, so the call must be "
                  "a stream"));
    if (error_.ok()) error_ = Accept(std::move(partial));
    if (!error_.ok()) return ResumeWithError();
    if (reply_.CanFinishNow()) return SendPartial(absl::OkStatus());
    FinishLater(&AdmittedRequest::SendPartial);
  }

  void NoteUsage(const Usage& usage) override {
    // Each step of an ensemble may have some.
    Usage& total = record_.usage ? *record_.usage : record_.usage.emplace();
    total.Add(usage);
    call_.NoteUsage(usage);
  }

  void NoteStep(const StepReport& step) override {
    if (step.status.ok()) {
      context_.metrics.RecordSuccess(step.model, step.times, step.items,
                                     step.batch_size);
    } else {
      context_.metrics.RecordFailure(step.model, step.status,
                                     step.times.total());
    }
  }

  void End(absl::StatusOr<Outputs> last, int batch_size) override {
    if (begun_) {
      times_.infer += Lap();
    } else {
      times_.queue += Lap("queue");
    }
    batch_size_ = batch_size;
    if (reply_.lacks_room() && !emitted_) return HoldBack();
    error_.Update(last.status());
    if (error_.ok()) error_ = Accept(*std::move(last));
    if (!error_.ok() || reply_.CanFinishNow()) return Answer(error_);
    if (LeaveQueue()) FinishLater(&AdmittedRequest::Answer);
  }

  // Replying.

  absl::Status Accept(Outputs outputs) {
    INLAY_RETURN_IF_ERROR(reply_.Accept(std::move(outputs)));
    if (reply_.wanted() <= context_.transfer_limit) return absl::OkStatus();
    // The servable's own charge has ended, but the memory is still in use.
    auto charge = context_.runtime.ChargeMemory(reply_.wanted());
    if (!charge.ok()) return NameMemoryFlag(charge.status());
    charge_ = *std::move(charge);
    return absl::OkStatus();
  }

  // Calls `send` in the background, once the reply has room or the client has
  // gone.
  void FinishLater(void (AdmittedRequest::*send)(absl::Status)) {
    reply_.AwaitRoomToFinish([this, send](bool granted) {
      context_.background.Post([this, send, granted] {
        (this->*send)(granted ? absl::OkStatus() : CancelledWithoutRoom());
      });
    });
  }

  void SendPartial(absl::Status status) {
    error_ = status.ok() ? reply_.Finish() : std::move(status);
    if (!error_.ok()) return ResumeWithError();
    call_.stream()->SendPartial(
        *model_, reply_.outputs(),
        {.lease = reply_.TakeLease(), .charge = std::move(charge_)},
        [this](const absl::Status& sent) {
          reply_.Restart();
          ResumeServable(sent);
        });
  }

  void ResumeWithError() {
    context_.background.Post([this] { ResumeServable(absl::Status(error_)); });
  }

  void ResumeServable(const absl::Status& sent) {
    times_.output += Lap();
    error_.Update(sent);
    std::exchange(when_sent_, nullptr)(sent);
  }

  // A servable that finds no room for its outputs ends there, and is given the
  // request again when there is some. Little is computed twice: a graph
  // allocates its outputs first, except those that a loop or a branch gives.
  void HoldBack() {
    if (!LeaveQueue()) return;
    error_ = absl::OkStatus();
    record_.usage.reset();
    reply_.AwaitRoom([this](bool granted) {
      if (!granted) return Answer(CancelledWithoutRoom());
      interface_.servable.Submit(*this);
    });
  }

  // While it waits for its client's account, it takes no place from the model's
  // other clients. If there is no room even for that, a client that holds
  // nothing else keeps its place. Another's request ends, and this returns
  // false.
  bool LeaveQueue() {
    if (!held_.TryResize(call_.bytes() + kBookkeepingBytes)) {
      if (!call_.client()->holds_over(reply_.bytes() + kFewBytes)) return true;
      crowded_out_ = true;
      Answer(absl::ResourceExhaustedError(
          "too many replies are waiting to be read (--queue-size)"));
      return false;
    }
    permit_.Leave();
    return true;
  }

  // Counts first, so that a client that has its answer also sees it counted.
  void Answer(absl::Status status) {
    const std::unique_ptr<AdmittedRequest> self(this);
    if (status.ok()) status = reply_.Finish();
    if (status.ok()) status = call_.Complete(*model_, reply_.outputs());
    if (in_sequence())
      status = context_.sequences.Finish(key(), NextState(status));
    if (!status.ok()) return Fail(status);
    times_.output += Lap("reply");
    CompleteRecord(absl::StatusCode::kOk);
    context_.metrics.RecordSuccess(*model_, times_, items_, batch_size_);
    held_ = {};
    TransferBudget::Lease lease = reply_.TakeLease();
    permit_.Leave(lease.bytes());
    call_.Succeed(*model_, reply_.outputs(),
                  {.permit = std::move(permit_),
                   .lease = std::move(lease),
                   .charge = std::move(charge_)});
  }

  absl::StatusOr<Sequences::State> NextState(const absl::Status& status) const {
    INLAY_RETURN_IF_ERROR(status);
    if (flags().end) return Sequences::State();
    return model_->sequence_rules->NextState(reply_.results());
  }

  void CompleteRecord(absl::StatusCode status) {
    if (const std::optional<Usage>& usage = record_.usage) {
      context_.metrics.RecordUsage(*model_, *usage);
      const RequestTimes::Time waited = std::min(usage->waited, times_.infer);
      times_.infer -= waited;
      times_.queue += waited;
    }
    record_.status = status;
    record_.times = times_;
    record_.batch_size = batch_size_;
  }

  void Fail(const absl::Status& error) {
    CompleteRecord(error.code());
    Metrics& metrics = context_.metrics;
    metrics.RecordFailure(*model_, error, Clock::now() - arrival_);
    if (absl::IsResourceExhausted(error)) {
      metrics.RecordRefusal(
          model_->name, crowded_out_ ? Refusal::kQueueFull : Refusal::kMemory);
    } else if (timed_out_ || (absl::IsDeadlineExceeded(error) && !begun_)) {
      metrics.RecordRefusal(model_->name, Refusal::kDeadline);
    }
    if (IsWorthLogging(error)) {
      LogLimited("a request failed", {{"model", model_->name},
                                      {"id", record_.id()},
                                      {"reason", ReasonForLog(error)}});
    }
    call_.FreeOutputs();
    reply_.TakeLease();
    held_ = {};
    charge_.reset();
    permit_ = {};
    call_.Fail(Annotate(error, absl::StrCat("model ", Quote(model_->name))));
  }

  // What did not fit may have had its size from the values of an input.
  std::string ReasonForLog(const absl::Status& error) const {
    if (crowded_out_ || !absl::IsResourceExhausted(error))
      return error.ToString();
    return "RESOURCE_EXHAUSTED: it needs more memory than is free "
           "(--memory-limit)";
  }

  // The time since the last call, or since it arrived. In a trace, that may be
  // a phase.
  Clock::duration Lap(const char* phase = nullptr) {
    const Clock::time_point now = Clock::now();
    if (span_ != nullptr && phase != nullptr) span_->AddPhase(phase, lap_, now);
    return now - std::exchange(lap_, now);
  }

  InferCall& call_;
  RequestRecord& record_ = call_.record();
  Span* const span_ = record_.span();
  const RequestContext& context_;
  const ModelHandle model_;
  const Model::Interface interface_ = model_->InterfaceFor(call_.first_input());
  const RequestParameters parameters_;
  const QueueLevel level_;
  const int64_t bytes_;
  Admission::Permit permit_;
  TransferBudget::Lease held_{call_.client(), TransferBudget::Use::kRequest,
                              TransferBudget::kNoTurn};
  Reply reply_{interface_, call_};

  const Clock::time_point arrival_ = Clock::now();
  Clock::time_point lap_ = arrival_;
  RequestTimes times_;
  bool begun_ = false;
  bool emitted_ = false;
  bool timed_out_ = false;
  bool crowded_out_ = false;
  int batch_size_ = 1;
  int64_t items_ = 1;
  std::vector<NamedTensor> inputs_;
  std::shared_ptr<void> charge_;
  Resume when_sent_;
  // The first of its own, which outranks whatever the servable ends with.
  absl::Status error_;
};

}  // namespace

void SubmitRequest(InferCall& call, Admitted admitted,
                   const RequestContext& context) {
  (new AdmittedRequest(call, std::move(admitted), context))->Submit();
}

}  // namespace inlay
