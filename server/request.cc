#include "server/request.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "engine/run/job.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/names.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

// For each output of the reply, its index among the model's outputs.
absl::StatusOr<std::vector<size_t>> SelectOutputs(
    absl::Span<const TensorSpec> specs, const InferCall& call) {
  INLAY_ASSIGN_OR_RETURN(const auto names, call.RequestedOutputs());
  std::vector<size_t> selected;
  if (names.empty()) {
    selected.resize(specs.size());
    std::iota(selected.begin(), selected.end(), 0);
  }
  for (const absl::string_view name : names) {
    INLAY_ASSIGN_OR_RETURN(const size_t index,
                           FindTensor(specs, name, "output"));
    if (std::ranges::count(selected, index) != 0) {
      return Invalid("output ", Quote(name), " is requested twice");
    }
    selected.push_back(index);
  }
  return selected;
}

// Clients' own mistakes and departures are counted, but would flood the log.
bool IsWorthLogging(const absl::Status& status) {
  return !absl::IsInvalidArgument(status) && !absl::IsCancelled(status) &&
         !absl::IsDeadlineExceeded(status);
}

// Deletes itself when it ends.
class Request final : public Job {
 public:
  Request(InferCall& call, ModelHandle model, Admission::Ticket ticket,
          Metrics& metrics)
      : call_(call),
        model_(std::move(model)),
        ticket_(std::move(ticket)),
        metrics_(metrics) {}

  void Submit() { session().Submit(*this, options_); }

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    begun_ = Clock::now();
    ticket_.Begin();
    INLAY_ASSIGN_OR_RETURN(selected_,
                           SelectOutputs(session().outputs(), call_));
    INLAY_ASSIGN_OR_RETURN(inputs_, call_.DecodeInputs(session().inputs()));
    return inputs_;
  }

  // Counts first, so that a client that has its answer also sees it counted.
  void End(absl::StatusOr<std::vector<Tensor>> outputs,
           int batch_size) override {
    const std::unique_ptr<Request> self(this);
    if (!allocation_.ok()) return Fail(allocation_);
    if (!outputs.ok()) return Fail(NameMemoryFlag(outputs.status()));
    const Clock::time_point now = Clock::now();
    metrics_.RecordSuccess(*model_,
                           {.queue = *begun_ - arrival_,
                            .compute = now - *begun_,
                            .total = now - arrival_},
                           batch_size);
    Succeed(*outputs);
  }

 private:
  const Session& session() const { return *model_->session; }

  // The reply's memory for an output that was selected, and scratch for the
  // rest.
  absl::StatusOr<void*> Allocate(size_t output, size_t bytes) {
    const auto position = std::ranges::find(selected_, output);
    if (position != selected_.end()) {
      return call_.AllocateOutput(position - selected_.begin(), bytes);
    }
    INLAY_ASSIGN_OR_RETURN(Buffer buffer,
                           Buffer::Allocate(std::max<int64_t>(bytes, 1)));
    return scratch_.emplace_back(std::move(buffer)).data();
  }

  void Succeed(std::vector<Tensor>& tensors) {
    std::vector<NamedTensor> outputs;
    outputs.reserve(selected_.size());
    int64_t bytes = 0;
    for (const size_t index : selected_) {
      bytes += tensors[index].byte_size();
      outputs.push_back(
          {session().outputs()[index].name, std::move(tensors[index])});
    }
    ticket_.Answer(bytes);
    call_.Succeed(*model_, outputs, std::move(ticket_));
  }

  void Fail(const absl::Status& error) {
    metrics_.RecordFailure(model_->name, error.code());
    if (absl::IsResourceExhausted(error)) {
      metrics_.RecordRefusal(model_->name, Refusal::kMemory);
    } else if (absl::IsDeadlineExceeded(error) && !begun_) {
      metrics_.RecordRefusal(model_->name, Refusal::kDeadline);
    }
    if (IsWorthLogging(error)) {
      constexpr size_t kMaxIdBytes = 100;  // Room for a UUID or a trace id.
      Log(LogLevel::kWarning, "a request failed",
          {{"model", model_->name},
           {"id", Abridge(call_.id(), kMaxIdBytes)},
           {"reason", error.ToString()}});
    }
    ticket_ = {};
    call_.Fail(Annotate(error, absl::StrCat("model ", Quote(model_->name))));
  }

  InferCall& call_;
  const ModelHandle model_;
  Admission::Ticket ticket_;
  Metrics& metrics_;
  const Clock::time_point arrival_ = Clock::now();
  const RunOptions options_ = {
      .deadline = call_.deadline(),
      .stop = call_.stop(),
      .allocate_output = [this](int output, size_t bytes) {
        const absl::StatusOr<void*> memory = Allocate(output, bytes);
        allocation_.Update(memory.status());
        return memory.value_or(nullptr);
      }};

  std::optional<Clock::time_point> begun_;
  std::vector<size_t> selected_;
  std::vector<NamedTensor> inputs_;
  std::vector<Buffer> scratch_;
  absl::Status allocation_;  // Why an output got no memory.
};

}  // namespace

void SubmitRequest(InferCall& call, ModelHandle model, Admission::Ticket ticket,
                   Metrics& metrics) {
  (new Request(call, std::move(model), std::move(ticket), metrics))->Submit();
}

}  // namespace inlay
