#include "engine/run/run.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

std::string InputNames(const Graph& graph) {
  if (graph.inputs.empty()) return "none";
  return absl::StrJoin(graph.inputs, ", ",
                       [](std::string* text, const Graph::Port& port) {
                         absl::StrAppend(text, "\"", port.spec.name, "\"");
                       });
}

absl::Status CheckInput(const TensorSpec& spec, const Tensor& tensor) {
  if (tensor.type() != spec.type) {
    return Invalid("input \"", spec.name, "\": expected type ",
                   TypeName(spec.type), ", got ", TypeName(tensor.type()));
  }
  const auto fits = [](const Dim& dim, int64_t size) {
    return dim.size == Dim::kAny || dim.size == size;
  };
  if (spec.dims && !std::ranges::equal(*spec.dims, tensor.shape(), fits)) {
    return Invalid("input \"", spec.name, "\": expected shape ",
                   DimsString(spec), ", got ", ShapeString(tensor.shape()));
  }
  return absl::OkStatus();
}

}  // namespace

Run::Run(Planner& planner, ThreadPool& pool, WorkspacePool::Lease workspace,
         const RunOptions& options)
    : planner_(&planner),
      pool_(&pool),
      options_(&options),
      workspace_(std::move(workspace)),
      outputs_(planner.graph().outputs.size()) {
  const size_t slots = planner.stages().slots;
  workspace_->slots.assign(slots, nullptr);
  if (workspace_->carried.size() < slots) workspace_->carried.resize(slots);
}

absl::StatusOr<Run> Run::Start(Planner& planner, ThreadPool& pool,
                               WorkspacePool::Lease workspace,
                               absl::Span<const NamedTensor> inputs,
                               const RunOptions& options) {
  Run run(planner, pool, std::move(workspace), options);
  INLAY_RETURN_IF_ERROR(run.BindInputs(inputs));
  return run;
}

absl::Status Run::BindInputs(absl::Span<const NamedTensor> inputs) {
  const Graph& graph = planner_->graph();
  for (const NamedTensor& input : inputs) {
    const auto port =
        std::ranges::find_if(graph.inputs, [&](const Graph::Port& known) {
          return known.spec.name == input.name;
        });
    if (port == graph.inputs.end()) {
      constexpr size_t kMostShown = 256;
      return Invalid("unknown input \"", input.name.substr(0, kMostShown),
                     "\"; expected ", InputNames(graph));
    }
    const Tensor*& slot = workspace_->slots[port - graph.inputs.begin()];
    if (slot != nullptr)
      return Invalid("input \"", input.name, "\" is given twice");
    INLAY_RETURN_IF_ERROR(CheckInput(port->spec, input.tensor));
    slot = &input.tensor;
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (workspace_->slots[i] != nullptr) continue;
    return Invalid("input \"", graph.inputs[i].spec.name,
                   "\" is missing; expected ", InputNames(graph));
  }
  return absl::OkStatus();
}

absl::Status Run::Step() {
  if (options_->cancelled != nullptr && options_->cancelled->load()) {
    return absl::CancelledError("the request was cancelled");
  }
  if (options_->deadline != Clock::time_point::max() &&
      Clock::now() >= options_->deadline) {
    return absl::DeadlineExceededError("the request's deadline passed");
  }
  return next_command_ < command_count() ? RunCommand() : BeginSegment();
}

absl::Status Run::BeginSegment() {
  const Segment& segment = planner_->stages().segments[++segment_];
  Workspace& space = *workspace_;
  space.inputs.clear();
  space.arguments.clear();
  for (const Segment::Input& input : segment.inputs) {
    const Tensor* tensor = space.slots[input.slot];
    space.inputs.push_back(tensor);
    space.arguments.push_back(
        {tensor->type(), &tensor->shape(), input.keyed ? tensor : nullptr});
  }
  INLAY_ASSIGN_OR_RETURN(
      plan_, planner_->PlanFor(segment_, space.arguments, space.key));
  next_command_ = 0;

  INLAY_RETURN_IF_ERROR(space.arena.Reserve(plan_->arena_bytes));
  space.outputs.clear();
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    INLAY_ASSIGN_OR_RETURN(Tensor * tensor,
                           MakeOutput(segment.outputs[i], plan_->outputs[i]));
    space.slots[segment.outputs[i].slot] = tensor;
    space.outputs.push_back(tensor->mutable_data());
  }
  plan_->Locate(space.arena.data(), space.inputs, space.outputs,
                space.addresses);
  return absl::OkStatus();
}

absl::StatusOr<Tensor*> Run::MakeOutput(const Segment::Output& output,
                                        const Program::Output& form) {
  const auto& [type, shape] = form;
  const int64_t bytes = ElementCount(shape) * SizeOf(type);
  if (output.port < 0) {
    auto& [buffer, tensor] = workspace_->carried[output.slot];
    INLAY_RETURN_IF_ERROR(buffer.Reserve(bytes));
    INLAY_ASSIGN_OR_RETURN(tensor,
                           Tensor::Wrap(type, shape, buffer.data(), bytes));
    return &tensor;
  }
  Tensor& tensor = outputs_[output.port];
  if (!options_->allocate_output) {
    INLAY_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(type, shape));
    return &tensor;
  }
  const void* memory = options_->allocate_output(output.port, bytes);
  if (memory == nullptr && bytes > 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("no memory for an output of ", bytes, " bytes"));
  }
  INLAY_ASSIGN_OR_RETURN(tensor, Tensor::Wrap(type, shape, memory, bytes));
  return &tensor;
}

absl::Status Run::RunCommand() {
  const size_t index = next_command_++;
  const bool timed = options_->timings != nullptr;
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  const absl::Status status =
      Execute(plan_->commands[index], Frame(workspace_->addresses, pool_));
  if (timed) {
    options_->timings->push_back(
        {segment_, static_cast<int>(index), start, Clock::now() - start});
  }
  if (status.ok()) return status;
  return Annotate(status,
                  planner_->graph().nodes[plan_->origins[index].node].Label());
}

}  // namespace inlay
