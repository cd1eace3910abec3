#include "engine/run/run.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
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

int64_t BytesOf(const Program::Output& output) {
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
      outputs_(planner.graph().outputs.size()) {
  const size_t slots = planner.stages().slots;
  workspace_->slots.assign(slots, nullptr);
  if (workspace_->carried.size() < slots) workspace_->carried.resize(slots);
  Check(BindInputs(inputs));
}

absl::Status Run::BindInputs(absl::Span<const NamedTensor> inputs) {
  const Graph& graph = planner_.graph();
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

void Run::Step() {
  Check(CheckWanted());
  if (phase_ == Phase::kCompute) {
    Check(RunCommand());
  } else if (phase_ == Phase::kAllocate) {
    Check(Allocate());
  } else if (phase_ == Phase::kPlan) {
    Check(FindPlan());
  }
}

void Run::Retry() {
  crowded_out_ = false;
  status_ = absl::OkStatus();
  phase_ = Phase::kAllocate;
}

std::optional<Product> Run::NextProduct() const {
  if (phase_ != Phase::kCompute || options_.timings != nullptr) return {};
  const auto* command =
      std::get_if<MatMulCommand>(&plan_->commands[next_command_]);
  if (command == nullptr || !command->packed || !CheckWanted().ok()) return {};
  return Product{command, frame()};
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

absl::Status Run::FindPlan() {
  ++segment_;
  Workspace& space = *workspace_;
  space.inputs.clear();
  space.arguments.clear();
  for (const Segment::Input& input : current_segment().inputs) {
    const Tensor* tensor = space.slots[input.slot];
    space.inputs.push_back(tensor);
    space.arguments.push_back(
        {tensor->type(), &tensor->shape(), input.keyed ? tensor : nullptr});
  }
  INLAY_ASSIGN_OR_RETURN(
      plan_, planner_.PlanFor(segment_, space.arguments, space.key));
  arena_ = {};
  next_command_ = 0;
  phase_ = Phase::kAllocate;
  return absl::OkStatus();
}

// Gets all that the segment needs from the budget, or none of it.
absl::Status Run::ReserveMemory() {
  int64_t output_bytes = 0;
  int64_t carried_bytes = 0;
  for (size_t i = 0; i < plan_->outputs.size(); ++i) {
    const int64_t bytes = BytesOf(plan_->outputs[i]);
    if (current_segment().outputs[i].port >= 0) {
      output_bytes += bytes;
    } else {
      carried_bytes += RoundUp(bytes, kAlignment);
    }
  }
  MemoryBudget& memory = resources_.memory;
  INLAY_RETURN_IF_ERROR(memory.CheckFitsAlone(output_charge_.bytes() +
                                              output_bytes + carried_bytes +
                                              plan_->arena_bytes));

  crowded_out_ = true;  // Unless all of these succeed.
  INLAY_RETURN_IF_ERROR(output_charge_.Add(output_bytes));
  absl::Cleanup refund = [&] { output_charge_.Subtract(output_bytes); };
  INLAY_ASSIGN_OR_RETURN(MemoryBudget::Block carried,
                         memory.Borrow(carried_bytes));
  INLAY_ASSIGN_OR_RETURN(arena_, memory.Borrow(plan_->arena_bytes));
  workspace_->carried_memory.push_back(std::move(carried));
  std::move(refund).Cancel();
  crowded_out_ = false;
  return absl::OkStatus();
}

absl::Status Run::Allocate() {
  INLAY_RETURN_IF_ERROR(ReserveMemory());
  Workspace& space = *workspace_;
  std::byte* next_carried = space.carried_memory.back().data();
  space.outputs.clear();
  for (size_t i = 0; i < plan_->outputs.size(); ++i) {
    const Segment::Output& output = current_segment().outputs[i];
    const Program::Output& form = plan_->outputs[i];
    Tensor& tensor =
        output.port >= 0 ? outputs_[output.port] : space.carried[output.slot];
    if (output.port >= 0) {
      INLAY_ASSIGN_OR_RETURN(tensor, MakeOutput(output.port, form));
    } else {
      INLAY_ASSIGN_OR_RETURN(tensor, Tensor::Wrap(form.type, form.shape,
                                                  next_carried, BytesOf(form)));
      next_carried += RoundUp(BytesOf(form), kAlignment);
    }
    space.slots[output.slot] = &tensor;
    space.outputs.push_back(tensor.mutable_data());
  }
  plan_->Locate(arena_.data(), space.inputs, space.outputs, space.addresses);
  Settle();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Run::MakeOutput(int port, const Program::Output& form) {
  if (!options_.allocate_output) return Tensor::Allocate(form.type, form.shape);
  const int64_t bytes = BytesOf(form);
  const void* memory = options_.allocate_output(port, bytes);
  if (memory == nullptr && bytes > 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("no memory for an output of ", bytes, " bytes"));
  }
  return Tensor::Wrap(form.type, form.shape, memory, bytes);
}

absl::Status Run::RunCommand() {
  const size_t index = next_command_;
  const bool timed = options_.timings != nullptr;
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  const absl::Status status = Execute(plan_->commands[index], frame());
  if (timed) {
    options_.timings->push_back(
        {segment_, static_cast<int>(index), start, Clock::now() - start});
  }
  Advance();
  if (status.ok()) return status;
  return Annotate(status,
                  planner_.graph().nodes[plan_->origins[index].node].Label());
}

void Run::Advance() {
  ++next_command_;
  Settle();
}

void Run::Settle() {
  if (next_command_ < plan_->commands.size()) {
    phase_ = Phase::kCompute;
  } else {
    const bool last = segment_ + 1 == std::ssize(planner_.stages().segments);
    phase_ = last ? Phase::kEnded : Phase::kPlan;
  }
}

void Run::Check(absl::Status status) {
  if (status.ok()) return;
  status_ = std::move(status);
  phase_ = Phase::kEnded;
}

}  // namespace inlay
