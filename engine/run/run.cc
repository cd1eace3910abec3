#include "engine/run/run.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "engine/plan/describe.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/strings.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

std::string InputNames(const Graph& graph) {
  if (std::ssize(graph.inputs) == graph.states) return "none";
  return absl::StrJoin(graph.inputs.begin(), graph.inputs.end() - graph.states,
                       ", ",
                       [](std::string* text, const Graph::ValueInfo& info) {
                         absl::StrAppend(text, Quote(info.spec.name));
                       });
}

absl::Status CheckInput(const TensorSpec& spec, const Tensor& tensor) {
  if (tensor.type() != spec.type) {
    return Invalid("input ", Quote(spec.name), ": expected type ",
                   TypeName(spec.type), ", got ", TypeName(tensor.type()));
  }
  const auto fits = [](const Dim& dim, int64_t size) {
    return dim.size == Dim::kAny || dim.size == size;
  };
  if (spec.dims && !std::ranges::equal(*spec.dims, tensor.shape(), fits)) {
    return Invalid("input ", Quote(spec.name), ": expected shape ",
                   DimsString(spec), ", got ", ShapeString(tensor.shape()));
  }
  return absl::OkStatus();
}

int64_t BytesOf(const Plan::Output& output) {
  return ElementCount(output.shape) * SizeOf(output.type);
}

}  // namespace

Run::Run(Planner& planner, RunResources& resources,
         absl::Span<const NamedTensor> inputs, const RunOptions& options)
    : planner_(planner),
      resources_(resources),
      options_(options),
      workspace_(resources.workspaces.Take()),
      output_charge_(resources.memory, MemoryBudget::Use::kRun),
      outputs_(planner.main().graph.outputs.size()),
      strings_(&planner.strings()) {
  workspace_->flow.Start(planner.main(), resources.memory, strings_);
  Check(BindInputs(inputs));
  if (flow().ended()) phase_ = Phase::kEnded;  // An empty graph has no segment.
}

absl::Status Run::BindInputs(absl::Span<const NamedTensor> inputs) {
  const Graph& graph = planner_.main().graph;
  Flow& flow = workspace_->flow;
  for (const NamedTensor& input : inputs) {
    const auto info =
        std::ranges::find_if(graph.inputs, [&](const Graph::ValueInfo& known) {
          return known.spec.name == input.name;
        });
    if (info == graph.inputs.end()) {
      return Invalid("unknown input ", Quote(input.name), "; expected ",
                     InputNames(graph));
    }
    INLAY_RETURN_IF_ERROR(
        BindInput(static_cast<int>(info - graph.inputs.begin()), input.tensor));
  }
  const int64_t required =
      std::ssize(graph.inputs) - std::ssize(graph.defaults);
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (std::holds_alternative<Tensor>(flow.slot(i))) continue;
    if (i < required) {
      return Invalid("input ", Quote(graph.inputs[i].spec.name),
                     " is missing; expected ", InputNames(graph));
    }
    INLAY_RETURN_IF_ERROR(BindInput(i, graph.defaults[i - required]));
  }
  return absl::OkStatus();
}

absl::Status Run::BindInput(int index, const Tensor& tensor) {
  const TensorSpec& spec = planner_.main().graph.inputs[index].spec;
  Datum& slot = workspace_->flow.slot(index);
  if (std::holds_alternative<Tensor>(slot))
    return Invalid("input ", Quote(spec.name), " is given twice");
  INLAY_RETURN_IF_ERROR(CheckInput(spec, tensor));
  slot = tensor;
  if (tensor.type() != DataType::kString) return absl::OkStatus();
  const absl::StatusOr<Tensor> ids = IdsOf(tensor);
  if (!ids.ok()) return Annotate(ids.status(), "input " + Quote(spec.name));
  slot = *ids;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Run::IdsOf(const Tensor& strings) {
  INLAY_RETURN_IF_ERROR(Dictionary::CheckLimits(
      strings.size(),
      strings.byte_size() - strings.size() * SizeOf(DataType::kString)));
  INLAY_ASSIGN_OR_RETURN(Tensor ids, resources_.memory.BorrowTensor(
                                         DataType::kInt64, strings.shape()));
  // One slice adds a few megabytes at most, or has the dictionary double.
  constexpr int64_t kSlice = 32 << 10;
  const auto all = absl::MakeSpan(ids.mutable_data<int64_t>(), ids.size());
  absl::string_view rest(strings.data<char>(), strings.byte_size());
  for (int64_t first = 0; first < ids.size(); first += kSlice) {
    const int64_t doubled = first > 0 ? 2 * strings_.bytes() : 0;
    if (doubled > 0) INLAY_RETURN_IF_ERROR(output_charge_.Add(doubled));
    strings_.FindIds(rest, all.subspan(first, kSlice));
    if (doubled > 0) output_charge_.Subtract(doubled);
    INLAY_RETURN_IF_ERROR(ChargeStrings());
  }
  return ids;
}

absl::StatusOr<Tensor> Run::StringsOf(int index, const Tensor& ids) {
  int64_t bytes = ids.size() * SizeOf(DataType::kString);
  for (const int64_t id : ids.values<int64_t>())
    bytes += std::ssize(strings_[id]);
  INLAY_RETURN_IF_ERROR(output_charge_.Add(2 * bytes));
  const auto text = std::make_shared<std::string>();
  text->reserve(bytes);
  for (const int64_t id : ids.values<int64_t>())
    AppendString(strings_[id], *text);
  if (!options_.allocate_output)
    return Tensor::Wrap(DataType::kString, ids.shape(), text->data(), bytes,
                        text);
  INLAY_ASSIGN_OR_RETURN(Tensor memory,
                         MakeOutput(index, DataType::kUint8, {bytes}));
  std::ranges::copy(*text, memory.mutable_data<char>());
  return Tensor::Wrap(DataType::kString, ids.shape(), memory.data(), bytes);
}

// Afterwards, since one slice of an input or one part of a pass adds a bounded
// amount.
absl::Status Run::ChargeStrings() {
  const int64_t more = strings_.bytes() - string_bytes_;
  if (more == 0) return absl::OkStatus();
  string_bytes_ += more;
  return output_charge_.Add(more);
}

void Run::Advance() {
  Check(CheckWanted());
  if (phase_ == Phase::kCompute) {
    Check(RunCommand(frame()));
  } else if (phase_ == Phase::kAllocate) {
    Check(Allocate());
  } else if (phase_ == Phase::kPlan) {
    Check(flow().at_plan() ? FindPlan() : FollowFlow());
  }
}

bool Run::AdvanceInline() {
  if (phase_ == Phase::kPlan) {
    if (flow().at_plan()) Check(FindPlan(/*only_cached=*/true));
    return phase_ != Phase::kPlan;
  }
  if (!plan_->tiny().load(std::memory_order_relaxed)) return false;
  Check(phase_ == Phase::kAllocate
            ? Allocate()
            : RunCommand({workspace_->addresses, nullptr}));
  return true;
}

void Run::Retry() {
  crowded_out_ = false;
  status_ = absl::OkStatus();
  phase_ = Phase::kAllocate;
}

const void* Run::shared_weights() {
  if (phase_ != Phase::kCompute || options_.timings != nullptr ||
      progress_.paused() || !CheckWanted().ok())
    return nullptr;
  if (const std::optional<Product> next = product()) return next->weights();
  const std::optional<RowCall> call = row_call();
  return call ? call->weights() : nullptr;
}

std::optional<Product> Run::product() {
  const auto* command =
      std::get_if<MatMulCommand>(&plan_->commands[next_command_]);
  if (command == nullptr || !command->packed) return std::nullopt;
  return Product{command, frame()};
}

std::optional<RowCall> Run::row_call() {
  const auto* command =
      std::get_if<CallCommand>(&plan_->commands[next_command_]);
  if (command == nullptr || command->routine->by_rows.rows == 0)
    return std::nullopt;
  return RowCall{command, frame()};
}

absl::StatusOr<std::vector<Tensor>> Run::TakeResult() && {
  INLAY_RETURN_IF_ERROR(status_);
  return std::move(outputs_);
}

absl::Status Run::CheckWanted() const {
  if (options_.deadline != Clock::time_point::max() &&
      Clock::now() >= options_.deadline) {
    return absl::DeadlineExceededError("the request's deadline passed");
  }
  if (options_.stop.stop_requested()) {
    return absl::CancelledError("the request was cancelled");
  }
  return absl::OkStatus();
}

absl::Status Run::FollowFlow() {
  INLAY_RETURN_IF_ERROR(workspace_->flow.Advance());
  INLAY_RETURN_IF_ERROR(ChargeStrings());
  LeaveSegment();
  return absl::OkStatus();
}

// Only the last segment's are sure to have no other reader.
OutputSet Run::UnwantedOutputs() const {
  const Stages& stages = planner_.main().stages;
  if (!options_.wants_output || &flow().segment() != &stages.segments.back())
    return 0;
  const std::vector<Segment::Output>& outputs = flow().segment().outputs;
  OutputSet unwanted = 0;
  for (size_t i = 0; i < std::min(outputs.size(), kOutputSetBits); ++i) {
    if (outputs[i].result >= 0 && !options_.wants_output(outputs[i].result) &&
        std::ranges::count(stages.results, outputs[i].slot,
                           &Segment::Output::slot) == 0)
      unwanted |= OutputSet{1} << i;
  }
  return unwanted;
}

absl::Status Run::FindPlan(bool only_cached) {
  Workspace& space = *workspace_;
  Flow& flow = space.flow;
  space.inputs.clear();
  space.arguments.clear();
  for (const auto [value, slot, keyed] : flow.segment().inputs) {
    const absl::StatusOr<const Tensor*> tensor =
        Expect<Tensor>(flow.slot(slot));
    if (!tensor.ok()) {
      return Annotate(tensor.status(), flow.body().graph.values[value].name);
    }
    space.inputs.push_back(*tensor);
    space.arguments.push_back(
        {(*tensor)->type(), &(*tensor)->shape(), keyed ? *tensor : nullptr});
  }
  const bool is_first_plan = plan_ == nullptr;
  const Clock::time_point start =
      options_.report_times ? Clock::now() : Clock::time_point();
  if (only_cached) {
    plan_ = planner_.CachedPlan(flow.body(), flow.segment_index(),
                                space.arguments, space.key, UnwantedOutputs());
    if (plan_ == nullptr) return absl::OkStatus();
  } else {
    INLAY_ASSIGN_OR_RETURN(
        plan_, planner_.PlanFor(flow.body(), flow.segment_index(),
                                space.arguments, space.key, UnwantedOutputs()));
  }
  if (options_.report_times) {
    planning_time_ =
        planning_time_.value_or(Clock::duration()) + (Clock::now() - start);
  }
  JoinProfiles(is_first_plan);
  if (options_.timings != nullptr) {
    plan_number_ =
        plan_numbers_.emplace(space.key, plan_numbers_.size()).first->second;
  }
  next_command_ = 0;
  phase_ = Phase::kAllocate;
  return absl::OkStatus();
}

void Run::JoinProfiles(bool is_first_plan) {
  profiles_.clear();
  const Segment& segment = flow().segment();
  for (const auto& profiler : resources_.profilers.Of(&planner_)) {
    if (is_first_plan) profiler->CountRun();
    profiles_.emplace_back(
        profiler, profiler->EntriesOf(&segment, workspace_->key, [&] {
          return Describe(flow().body().graph, segment, *plan_);
        }));
  }
}

void Run::AddCommandTime(std::chrono::nanoseconds time) {
  for (const auto& [profiler, entries] : profiles_)
    profiler->AddTime((*entries)[next_command_], time);
}

// Gets all that the segment needs from the budget, or none of it.
absl::Status Run::ReserveMemory() {
  Flow& flow = workspace_->flow;
  const std::vector<Segment::Output>& outputs = flow.segment().outputs;
  int64_t output_bytes = 0;
  int64_t carried_bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    (outputs[i].result >= 0 ? output_bytes : carried_bytes) +=
        BytesOf(plan_->outputs[i]);
  }
  MemoryBudget& memory = resources_.memory;
  INLAY_RETURN_IF_ERROR(memory.CheckFitsAlone(output_charge_.bytes() +
                                              output_bytes + carried_bytes +
                                              plan_->arena_bytes));

  crowded_out_ = true;  // Unless all of these succeed.
  INLAY_RETURN_IF_ERROR(output_charge_.Add(output_bytes));
  absl::Cleanup refund = [&] {
    output_charge_.Subtract(output_bytes);
    for (const Segment::Output& output : outputs) flow.slot(output.slot) = {};
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].result >= 0) continue;
    const auto& [type, shape] = plan_->outputs[i];
    INLAY_ASSIGN_OR_RETURN(flow.slot(outputs[i].slot),
                           memory.BorrowTensor(type, shape));
  }
  INLAY_ASSIGN_OR_RETURN(arena_, memory.Borrow(plan_->arena_bytes));
  std::move(refund).Cancel();
  crowded_out_ = false;
  return absl::OkStatus();
}

absl::Status Run::Allocate() {
  INLAY_RETURN_IF_ERROR(ReserveMemory());
  Workspace& space = *workspace_;
  space.outputs.clear();
  for (size_t i = 0; i < plan_->outputs.size(); ++i) {
    const auto [value, slot, index] = flow().segment().outputs[i];
    Datum& datum = space.flow.slot(slot);
    if (index >= 0) {
      const auto& [type, shape] = plan_->outputs[i];
      INLAY_ASSIGN_OR_RETURN(outputs_[index], MakeOutput(index, type, shape));
      datum = outputs_[index];
    }
    space.outputs.push_back(std::get<Tensor>(datum).mutable_data());
  }
  plan_->Locate(arena_.data(), space.inputs, space.outputs, space.addresses);
  Settle();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Run::MakeOutput(int index, DataType type,
                                       const Shape& shape) {
  if (!options_.allocate_output) return Tensor::Allocate(type, shape);
  const int64_t bytes = ElementCount(shape) * SizeOf(type);
  const void* memory = options_.allocate_output(index, bytes);
  if (memory == nullptr && bytes > 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("no memory for an output of ", bytes, " bytes"));
  }
  return Tensor::Wrap(type, shape, memory, bytes);
}

absl::Status Run::CopyResults() {
  const Body& main = planner_.main();
  for (const auto [value, slot, index] : main.stages.results) {
    const TensorSpec& spec = main.graph.outputs[index].spec;
    const Tensor* result = std::get_if<Tensor>(&workspace_->flow.slot(slot));
    if (result == nullptr || result->type() != TypeInRun(spec.type)) {
      return Invalid(
          "output ", Quote(spec.name), " is declared as ", TypeName(spec.type),
          ", but the graph computes ",
          result != nullptr ? TypeName(result->type()) : "no tensor");
    }
    if (spec.type == DataType::kString) {
      INLAY_ASSIGN_OR_RETURN(outputs_[index], StringsOf(index, *result));
      continue;
    }
    INLAY_RETURN_IF_ERROR(output_charge_.Add(result->byte_size()));
    INLAY_ASSIGN_OR_RETURN(outputs_[index],
                           MakeOutput(index, spec.type, result->shape()));
    std::copy_n(result->data(), result->byte_size(),
                outputs_[index].mutable_data());
  }
  return absl::OkStatus();
}

absl::Status Run::RunCommand(const Frame& frame) {
  const size_t index = next_command_;
  const bool timed = options_.timings != nullptr || is_profiled();
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  const absl::Status status = Execute(plan_->commands[index], frame);
  if (timed) {
    const Clock::duration taken = Clock::now() - start;
    AddCommandTime(taken);
    if (options_.timings != nullptr)
      options_.timings->push_back(
          {plan_number_, static_cast<int>(index), start, taken});
  }
  if (!status.ok()) {
    const Node& node = flow().body().graph.nodes[plan_->origins[index].node];
    return Annotate(status, node.Label());
  }
  if (!progress_.paused()) PassCommand();
  return status;
}

void Run::PassCommand() {
  for (const auto& [profiler, entries] : profiles_)
    profiler->CountEnd((*entries)[next_command_]);
  ++next_command_;
  Settle();
}

void Run::Settle() {
  phase_ = Phase::kCompute;
  if (next_command_ < plan_->commands.size()) return;
  arena_ = {};
  workspace_->flow.Pass();
  LeaveSegment();
}

void Run::LeaveSegment() {
  phase_ = flow().ended() ? Phase::kEnded : Phase::kPlan;
  if (ended()) Check(CopyResults());
}

void Run::Check(absl::Status status) {
  if (status.ok()) return;
  status_ = std::move(status);
  phase_ = Phase::kEnded;
}

}  // namespace inlay
