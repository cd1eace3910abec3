#include "server/service.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/names.h"

namespace inlay {
namespace {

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

// Gives a run the memory for its outputs: the reply's for those selected, and
// scratch for the rest.
class OutputMemory {
 public:
  OutputMemory(InferCall& call, absl::Span<const size_t> selected)
      : call_(call), selected_(selected) {}

  // On failure, returns null, which fails the run. status() has the reason.
  void* Allocate(size_t output, size_t bytes) {
    const auto position = std::ranges::find(selected_, output);
    const absl::StatusOr<void*> memory =
        position == selected_.end()
            ? AllocateScratch(bytes)
            : call_.AllocateOutput(position - selected_.begin(), bytes);
    if (memory.ok()) return *memory;
    status_.Update(memory.status());
    return nullptr;
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::StatusOr<void*> AllocateScratch(size_t bytes) {
    INLAY_ASSIGN_OR_RETURN(Buffer buffer,
                           Buffer::Allocate(std::max<int64_t>(bytes, 1)));
    return scratch_.emplace_back(std::move(buffer)).data();
  }

  InferCall& call_;
  absl::Span<const size_t> selected_;
  std::vector<Buffer> scratch_;
  absl::Status status_;
};

// Returns the reply's outputs, and sets `compute` to the time that they took.
absl::StatusOr<std::vector<NamedTensor>> Compute(
    const Session& session, InferCall& call, RequestTimes::Seconds& compute) {
  // A client that left while its request waited is owed no work.
  if (std::chrono::steady_clock::now() >= call.deadline()) {
    return absl::DeadlineExceededError("the deadline passed in the queue");
  }
  if (call.cancelled()) return absl::CancelledError("cancelled in the queue");

  INLAY_ASSIGN_OR_RETURN(const std::vector<size_t> selected,
                         SelectOutputs(session.outputs(), call));
  INLAY_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs,
                         call.DecodeInputs(session.inputs()));
  OutputMemory memory(call, selected);
  const RunOptions options{
      .deadline = call.deadline(),
      .cancelled = &call.cancelled(),
      .allocate_output = [&memory](int output, size_t bytes) {
        return memory.Allocate(output, bytes);
      }};
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<std::vector<Tensor>> tensors = session.Run(inputs, options);
  compute = std::chrono::steady_clock::now() - start;
  INLAY_RETURN_IF_ERROR(memory.status());
  INLAY_RETURN_IF_ERROR(tensors.status());

  std::vector<NamedTensor> outputs;
  outputs.reserve(selected.size());
  for (const size_t index : selected) {
    outputs.push_back(
        {session.outputs()[index].name, std::move((*tensors)[index])});
  }
  return outputs;
}

// Clients' own mistakes and departures are counted, but would flood the log.
bool IsWorthLogging(const absl::Status& status) {
  return !absl::IsInvalidArgument(status) && !absl::IsNotFound(status) &&
         !absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status) &&
         !absl::IsUnavailable(status);
}

}  // namespace

const char* ServerVersion() { return INLAY_VERSION; }

Service::~Service() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return in_progress_ == 0; });
}

bool Service::ready() const {
  const std::lock_guard lock(mutex_);
  return !draining_;
}

void Service::Infer(InferCall& call) {
  const Clock::time_point arrival = Clock::now();
  absl::StatusOr<ModelHandle> model =
      repository_.Find(call.model_name(), call.model_version());
  if (!model.ok()) return Fail(nullptr, call, model.status());
  if (const absl::Status admitted = Admit(); !admitted.ok()) {
    return Fail(model->get(), call, admitted);
  }
  runtime_.Enqueue([this, &call, arrival, model = *std::move(model)]() mutable {
    Answer(*model, call, arrival);
    model.reset();  // After Release, its runtime may be destroyed.
    Release();
  });
}

void Service::Drain(std::chrono::seconds timeout) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  idle_.wait_for(lock, timeout, [this] { return in_progress_ == 0; });
}

absl::Status Service::Admit() {
  const std::lock_guard lock(mutex_);
  if (draining_) return absl::UnavailableError("the server is stopping");
  ++in_progress_;
  return absl::OkStatus();
}

void Service::Release() {
  const std::lock_guard lock(mutex_);
  if (--in_progress_ == 0) idle_.notify_all();
}

void Service::Answer(const Model& model, InferCall& call,
                     Clock::time_point arrival) {
  RequestTimes times{.queue = Clock::now() - arrival};
  const auto outputs = Compute(*model.session, call, times.compute);
  if (!outputs.ok()) {
    return Fail(
        &model, call,
        Annotate(outputs.status(), absl::StrCat("model ", Quote(model.name))));
  }
  times.total = Clock::now() - arrival;
  // First, so that a client that has its answer also sees it counted.
  metrics_.RecordSuccess(model, times);
  call.Succeed(model, *outputs);
}

void Service::Fail(const Model* model, InferCall& call,
                   const absl::Status& status) {
  metrics_.RecordFailure(model, status.code());
  if (IsWorthLogging(status)) LogFailedRequest(call.id(), status);
  call.Fail(status);
}

}  // namespace inlay
