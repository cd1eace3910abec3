// A model that calls other models: Triton's ensemble. It holds the versions
// that it was loaded with, and the loader makes a new one when those change.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "engine/tensor/status.h"
#include "server/backends/backend.h"
#include "server/backends/ensemble_graph.h"
#include "server/backends/places.h"
#include "server/backends/pool_task.h"
#include "server/base/names.h"
#include "server/model/span.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

class Ensemble final : public Servable {
 public:
  Ensemble(EnsembleGraph graph, const ModelSource& source)
      : graph_(std::move(graph)),
        members_(source.members.begin(), source.members.end()),
        runtime_(source.runtime),
        timeout_code_(source.settings.policies.timeout_code) {}

  const Signature& signature() const override { return graph_.signature; }
  void Submit(Invocation& call) const override;

 private:
  class Request;
  class StepCall;

  // A quick step before a slow one would turn every waiting request into
  // tensors. So only enough are under way to fill the members' batches, and
  // fewer if their tensors would take over an eighth of the memory.
  int64_t PlacesAfter(int64_t tensor_bytes) const {
    constexpr int64_t kPlacesPerThread = 64;
    const int64_t usual = std::max(tensor_bytes, tensor_bytes_ / 8 * 7);
    tensor_bytes_ = usual;
    const int64_t threads = runtime_.threads();
    return std::clamp(runtime_.memory_limit() / 8 / (usual + 1), threads,
                      threads * kPlacesPerThread);
  }

  const EnsembleGraph graph_;
  const std::vector<ModelHandle> members_;
  Runtime& runtime_;
  const absl::StatusCode timeout_code_;
  const std::unique_ptr<Session> queue_ = Session::Empty(runtime_);
  mutable Places places_{int64_t{2} * runtime_.threads()};
  mutable std::atomic<int64_t> tensor_bytes_ = 0;  // Of a request, lately.
};

// One step of one request, as its member sees it.
class Ensemble::StepCall final : public Invocation {
 public:
  StepCall(Request& request, Invocation& whole, const EnsembleGraph::Step& step)
      : request_(request),
        whole_(whole),
        step_(step),
        level_(step.model.queue_policy.LevelOf(whole.parameters())) {}

  void Submit(std::vector<NamedTensor> inputs, bool may_run_inline);

  size_t awaited = 0;  // Of its inputs.

 private:
  const RequestParameters& parameters() const override {
    return whole_.parameters();
  }
  uint64_t priority() const override { return level_.priority; }
  Clock::time_point deadline() const override { return whole_.deadline(); }
  std::stop_token stop() const override { return whole_.stop(); }
  bool streams() const override { return false; }
  int64_t bytes() const override { return bytes_; }
  bool is_small() const override { return is_small_; }
  Span* span() const override { return span_; }

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override;
  bool wants_output(int output) const override;
  absl::StatusOr<void*> AllocateOutput(int output, size_t bytes) override;
  void Emit(Outputs partial, Resume when_sent) override;
  void NoteUsage(const Usage& usage) override;
  void NoteStep(const StepReport& report) override;
  void End(absl::StatusOr<Outputs> last, int batch_size) override;

  // The ensemble's tensor that one of the servable's outputs becomes.
  std::optional<size_t> TensorOf(int output) const;
  // Those that the step gives, in its order, and then its next state.
  absl::StatusOr<Outputs> Collect(const Outputs& outputs) const;

  Request& request_;
  Invocation& whole_;  // Only its const methods are called from here.
  const EnsembleGraph::Step& step_;
  const QueueLevel level_;
  std::vector<NamedTensor> inputs_;
  int64_t bytes_ = 0;
  bool is_small_ = false;
  int64_t items_ = 1;
  Span* span_ = nullptr;
  Clock::time_point submitted_;
  std::optional<Clock::time_point> begun_;
  absl::InlinedVector<std::pair<int, std::shared_ptr<Tensor>>, 2> memory_;
};

// It has a place, and deletes itself when it ends. Whichever thread ends a step
// submits those that have become ready, unless another is doing so.
class Ensemble::Request {
 public:
  Request(const Ensemble& ensemble, Invocation& call)
      : ensemble_(ensemble), graph_(ensemble.graph_), call_(call) {}

  void BeginOnPool() {
    PoolTask::Post(*ensemble_.queue_, call_,
                   [this](const absl::Status& status) { Begin(status); });
  }

  void Begin(const absl::Status& status) {
    std::unique_lock lock(mutex_);
    status_ = status.ok() ? Read() : status;
    Drive(lock);
  }

  // The rest are for its steps.

  const Ensemble& ensemble() const { return ensemble_; }
  bool IsWanted(size_t tensor) const { return slots_[tensor].is_wanted; }
  const Tensor& state(size_t index) const { return state_[index]; }

  // Null unless the tensor is a result, which is then computed into the reply.
  absl::StatusOr<void*> AllocateResult(size_t tensor, size_t bytes) {
    const int result = slots_[tensor].result;
    if (result < 0) return nullptr;
    const std::lock_guard lock(mutex_);
    INLAY_RETURN_IF_ERROR(status_);
    absl::StatusOr<void*> memory = call_.AllocateOutput(result, bytes);
    status_ = memory.status();
    return memory;
  }

  // The invocation takes calls from one thread at a time.
  template <typename Note>
  void Pass(void (Invocation::*method)(const Note&), const Note& note) {
    const std::lock_guard lock(mutex_);
    (call_.*method)(note);
  }

  void StepEnded(const EnsembleGraph::Step& step, Invocation::Outputs outputs,
                 const StepReport& report) {
    std::unique_lock lock(mutex_);
    --running_;
    if (status_.ok() || report.status.ok()) call_.NoteStep(report);
    if (!report.status.ok())
      status_.Update(Annotate(report.status, step.label));
    batch_size_ = std::max(batch_size_, report.batch_size);
    for (size_t i = 0; i < outputs.size(); ++i) {
      tensor_bytes_ += outputs[i].byte_size();
      if (i < step.outputs.size()) {
        Give(step.outputs[i].tensor, std::move(outputs[i]));
      } else {
        state_[step.first_state + i - step.outputs.size()] =
            std::move(outputs[i]);
      }
    }
    outputs.clear();
    if (!is_driven_) Drive(lock);
  }

 private:
  struct Slot {
    std::optional<Tensor> tensor;  // None for an input that is left out.
    bool is_wanted = false;
    int result = -1;
    int reads = 0;  // That are still to come.
  };

  // These need the lock.

  absl::Status Read() {
    INLAY_ASSIGN_OR_RETURN(const auto inputs, call_.Begin());
    const Signature& signature = graph_.signature;
    std::vector<std::optional<Tensor>> given(signature.inputs.size());
    for (const auto& [name, tensor] :
         inputs.first(inputs.size() - state_.size())) {
      INLAY_ASSIGN_OR_RETURN(const size_t index,
                             FindTensor(signature.inputs, name, "input"));
      if (given[index])
        return Invalid("input ", Quote(name), " is given twice");
      given[index] = tensor;
    }
    std::ranges::transform(inputs.last(state_.size()), state_.begin(),
                           &NamedTensor::tensor);
    ChooseSteps();
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i] && i + signature.optional_inputs < given.size())
        return Invalid("input ", Quote(signature.inputs[i].name),
                       " is missing");
      Give(i, std::move(given[i]));
    }
    return absl::OkStatus();
  }

  // Those that the wanted results need, and those that keep a state.
  void ChooseSteps() {
    for (int i = 0; i < std::ssize(graph_.results); ++i) {
      if (call_.wants_output(i))
        slots_[graph_.results[i].tensor] = {.is_wanted = true, .result = i};
    }
    for (size_t i = graph_.steps.size(); i-- > 0;) {
      const EnsembleGraph::Step& step = graph_.steps[i];
      if (step.states == 0 &&
          std::ranges::none_of(step.outputs, [&](const auto& output) {
            return IsWanted(output.tensor);
          }))
        continue;
      calls_[i].emplace(*this, call_, step).awaited = step.inputs.size();
      if (step.inputs.empty()) ready_.push_back(i);
      for (const EnsembleGraph::Step::Input& input : step.inputs) {
        slots_[input.read.tensor].is_wanted = true;
        ++slots_[input.read.tensor].reads;
      }
    }
  }

  void Give(size_t index, std::optional<Tensor> tensor) {
    if (IsWanted(index)) slots_[index].tensor = std::move(tensor);
    for (const size_t reader : graph_.readers[index]) {
      std::optional<StepCall>& call = calls_[reader];
      if (call && --call->awaited == 0) ready_.push_back(reader);
    }
  }

  // A tensor is let go as its last reader takes it.
  std::vector<NamedTensor> TakeInputs(const EnsembleGraph::Step& step) {
    std::vector<NamedTensor> inputs;
    for (const auto& [name, read] : step.inputs) {
      Slot& slot = slots_[read.tensor];
      if (slot.tensor)
        inputs.push_back({name, WithBatchAxis(*slot.tensor, read.axis)});
      if (--slot.reads == 0 && slot.result < 0) slot.tensor.reset();
    }
    return inputs;
  }

  // A tiny step ends within Submit. It may be on a transport's thread, so only
  // so many do.
  void Drive(std::unique_lock<std::mutex>& lock) {
    const Clock::time_point end = Clock::now() + std::chrono::microseconds(200);
    is_driven_ = true;
    while (status_.ok() && !ready_.empty()) {
      const size_t next = ready_.back();
      ready_.pop_back();
      ++running_;
      std::vector<NamedTensor> inputs = TakeInputs(graph_.steps[next]);
      lock.unlock();
      calls_[next].value().Submit(std::move(inputs), Clock::now() < end);
      lock.lock();
    }
    is_driven_ = false;
    if (running_ > 0) return;
    lock.unlock();
    Answer();
  }

  // No step is left, so this needs no lock.
  void Answer() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    absl::StatusOr<Invocation::Outputs> outputs = Invocation::Outputs();
    for (const auto [tensor, axis] : graph_.results)
      outputs->push_back(
          WithBatchAxis(slots_[tensor].tensor.value_or(Tensor()), axis));
    outputs->insert(outputs->end(), state_.begin(), state_.end());
    if (!status_.ok()) outputs = status_;
    const Ensemble& ensemble = ensemble_;
    Invocation& call = call_;
    const int batch_size = batch_size_;
    // One that failed shows nothing of how large the others are.
    std::optional<int64_t> places;
    if (status_.ok()) places = ensemble.PlacesAfter(tensor_bytes_);
    delete this;
    ensemble.places_.GiveBack(call.priority(), places);
    call.End(std::move(outputs), batch_size);
  }

  const Ensemble& ensemble_;
  const EnsembleGraph& graph_;
  Invocation& call_;

  // Guards what changes once steps are running. A step's state is its own.
  std::mutex mutex_;
  std::vector<Slot> slots_{graph_.readers.size()};
  std::vector<std::optional<StepCall>> calls_{graph_.steps.size()};
  std::vector<Tensor> state_{graph_.signature.initial_state.size()};
  std::vector<size_t> ready_ ABSL_GUARDED_BY(mutex_);
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_driven_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  int batch_size_ ABSL_GUARDED_BY(mutex_) = 1;
  int64_t tensor_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

void Ensemble::Submit(Invocation& call) const {
  if (places_.TryTake(call.priority())) {
    auto* request = new Request(*this, call);
    if (call.is_small()) return request->Begin(absl::OkStatus());
    return request->BeginOnPool();
  }
  places_.Await(call.priority(), call.stop(), [this, &call](bool has_place) {
    if (has_place) return (new Request(*this, call))->BeginOnPool();
    call.End(StoppedInQueue(call.deadline()), 1);
  });
}

void Ensemble::StepCall::Submit(std::vector<NamedTensor> inputs,
                                bool may_run_inline) {
  inputs_ = std::move(inputs);
  for (const NamedTensor& input : inputs_) bytes_ += input.tensor.byte_size();
  is_small_ = may_run_inline && bytes_ <= kSmallInvocationBytes;
  submitted_ = Clock::now();
  if (Span* whole = whole_.span()) {
    span_ = &whole->AddChild("step " + step_.model.name, submitted_);
    span_->attributes = {{"inlay.model", step_.model.name},
                         {"inlay.version", step_.model.version}};
  }
  step_.interface.servable.Submit(*this);
}

absl::StatusOr<absl::Span<const NamedTensor>> Ensemble::StepCall::Begin() {
  begun_ = Clock::now();
  INLAY_RETURN_IF_ERROR(level_.CheckWait(*begun_ - submitted_,
                                         request_.ensemble().timeout_code_));
  INLAY_ASSIGN_OR_RETURN(items_, step_.interface.signature.ToModel(inputs_));
  if (const auto& rules = step_.model.sequence_rules) {
    INLAY_RETURN_IF_ERROR(rules->AddControls(parameters().sequence, inputs_));
    for (size_t i = 0; i < step_.states; ++i)
      inputs_.push_back({rules->states[i].initial.name,
                         request_.state(step_.first_state + i)});
  }
  return inputs_;
}

std::optional<size_t> Ensemble::StepCall::TensorOf(int output) const {
  for (const auto [index, tensor] : step_.outputs) {
    if (std::cmp_equal(step_.interface.signature.outputs.bindings[index].index,
                       output))
      return tensor;
  }
  return std::nullopt;
}

bool Ensemble::StepCall::wants_output(int output) const {
  const std::optional<size_t> tensor = TensorOf(output);
  return step_.states > 0 || (tensor && request_.IsWanted(*tensor));
}

absl::StatusOr<void*> Ensemble::StepCall::AllocateOutput(int output,
                                                         size_t bytes) {
  if (const std::optional<size_t> tensor = TensorOf(output)) {
    const absl::StatusOr<void*> memory =
        request_.AllocateResult(*tensor, bytes);
    if (!memory.ok() || *memory != nullptr) return memory;
  }
  INLAY_ASSIGN_OR_RETURN(
      Tensor memory, request_.ensemble().runtime_.BorrowTensor(
                         DataType::kUint8,
                         {std::max(static_cast<int64_t>(bytes), int64_t{1})}));
  return memory_
      .emplace_back(output, std::make_shared<Tensor>(std::move(memory)))
      .second->mutable_data();
}

void Ensemble::StepCall::Emit(Outputs /*partial*/, Resume when_sent) {
  PoolTask::Post(
      *request_.ensemble().queue_, *this,
      [when_sent = std::move(when_sent)](const absl::Status&) mutable {
        when_sent(Invalid("it gives several replies, which a step cannot"));
      });
}

void Ensemble::StepCall::NoteUsage(const Usage& usage) {
  request_.Pass(&Invocation::NoteUsage, usage);
}

void Ensemble::StepCall::NoteStep(const StepReport& report) {
  request_.Pass(&Invocation::NoteStep, report);
}

absl::StatusOr<Invocation::Outputs> Ensemble::StepCall::Collect(
    const Outputs& outputs) const {
  // What was allocated here must now keep that memory alive.
  const auto owned = [&](size_t output) -> absl::StatusOr<Tensor> {
    if (output >= outputs.size())
      return absl::InternalError("the model gave too few outputs");
    const Tensor& tensor = outputs[output];
    for (const auto& [index, memory] : memory_) {
      if (std::cmp_equal(index, output))
        return Tensor::Wrap(tensor.type(), tensor.shape(), tensor.data(),
                            tensor.byte_size(), memory);
    }
    return tensor;
  };
  const ClientSignature& member = step_.interface.signature;
  Outputs collected(step_.outputs.size());
  for (size_t i = 0; i < collected.size(); ++i) {
    const auto [index, tensor] = step_.outputs[i];
    if (!request_.IsWanted(tensor)) continue;
    INLAY_ASSIGN_OR_RETURN(const Tensor output,
                           owned(member.outputs.bindings[index].index));
    INLAY_ASSIGN_OR_RETURN(collected[i], member.ToClient(index, output));
  }
  if (const auto& rules = step_.model.sequence_rules) {
    for (const SequenceRules::State& state : rules->states) {
      INLAY_ASSIGN_OR_RETURN(collected.emplace_back(), owned(state.output));
    }
  }
  return collected;
}

void Ensemble::StepCall::End(absl::StatusOr<Outputs> last, int batch_size) {
  const Clock::time_point now = Clock::now();
  if (last.ok()) last = Collect(*last);
  inputs_.clear();
  memory_.clear();
  if (span_ != nullptr) {
    span_->AddPhase("queue", submitted_, begun_.value_or(now));
    span_->end = now;
    span_->SetStatus(last.status().code());
  }
  const StepReport report = {
      .model = step_.model,
      .status = last.status(),
      .times = {.queue = begun_.value_or(now) - submitted_,
                .infer = now - begun_.value_or(now)},
      .items = items_,
      .batch_size = batch_size};
  request_.StepEnded(step_, std::move(last).value_or(Outputs()), report);
}

absl::StatusOr<Loaded> LoadEnsemble(const ModelSource& source) {
  absl::StatusOr<EnsembleGraph> graph =
      EnsembleGraph::Build(source.config, source.members);
  if (!graph.ok()) return Annotate(graph.status(), source.path);
  return Loaded{
      .platform = kEnsembleName,
      .servable = std::make_unique<Ensemble>(*std::move(graph), source)};
}

constexpr absl::string_view kEnsembleConfigNames[] = {kEnsembleName};

}  // namespace

extern const Backend kEnsembleBackend = {.config_names = kEnsembleConfigNames,
                                         .load = LoadEnsemble};

}  // namespace inlay
