#include "server/backends/ensemble_graph.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "server/base/names.h"

namespace inlay {
namespace {

using BatchAxis = EnsembleGraph::BatchAxis;

// With those of nested ensembles. Twenty that each call the next twice would
// otherwise make a million of one request.
constexpr int64_t kMaxSteps = 1000;

int64_t CountSteps(absl::Span<const ModelHandle> members) {
  int64_t count = 0;
  for (const ModelHandle& member : members) {
    if (count <= kMaxSteps) count += 1 + CountSteps(member->members);
  }
  return count;
}

// A tensor as one side of a connection has it.
struct Side {
  TensorSpec spec;
  bool batched;
  std::string owner;  // For errors.
};

absl::StatusOr<BatchAxis> Connect(const std::string& name, const Side& from,
                                  const Side& to) {
  const Shape given = SizesOf(from.spec);
  const Shape wanted = SizesOf(to.spec);
  if (from.spec.type == to.spec.type) {
    if (!from.spec.dims || !to.spec.dims || Agree(given, wanted))
      return BatchAxis::kKept;
    if (to.batched && !from.batched && Agree(given, IntSpan(wanted).subspan(1)))
      return BatchAxis::kAdded;
    if (from.batched && !to.batched && Agree(IntSpan(given).subspan(1), wanted))
      return BatchAxis::kDropped;
  }
  return Invalid("the tensor ", Quote(name), " is ", TypeName(from.spec.type),
                 " ", ShapeString(given), " from ", from.owner, ", but ",
                 TypeName(to.spec.type), " ", ShapeString(wanted), " for ",
                 to.owner);
}

bool IsOptional(const Model::Interface& member, size_t input) {
  const Signature& own = member.servable.signature();
  return member.signature.inputs.bindings[input].index + own.optional_inputs >=
         own.inputs.size();
}

class EnsembleBuilder {
 public:
  EnsembleBuilder(const Declaration& config,
                  absl::Span<const ModelHandle> members)
      : config_(config), members_(members) {}

  absl::StatusOr<EnsembleGraph> Build() {
    if (config_.steps.empty() || config_.inputs.empty() ||
        config_.outputs.empty())
      return Invalid("an ensemble must list its inputs, outputs and steps");
    if (CountSteps(members_) > kMaxSteps)
      return Invalid("it has over ", kMaxSteps, " steps, nested ones included");
    for (const bool optional : {false, true}) {
      for (const DeclaredTensor& input : config_.inputs) {
        if (input.is_optional == optional)
          INLAY_RETURN_IF_ERROR(AddInput(input));
      }
    }
    INLAY_RETURN_IF_ERROR(AddSteps());
    for (const DeclaredTensor& output : config_.outputs)
      INLAY_RETURN_IF_ERROR(AddResult(output));
    return std::move(graph_);
  }

 private:
  std::string LabelOf(size_t step) const {
    return absl::StrCat("step ", step, " (", Quote(members_[step]->name), ")");
  }

  Model::Interface InterfaceOf(size_t step) const {
    const auto& inputs = config_.steps[step].inputs;
    return members_[step]->InterfaceFor(inputs.empty() ? ""
                                                       : inputs.begin()->first);
  }

  // The index of one of a member's tensors, which its errors name.
  absl::StatusOr<size_t> Find(size_t step, const BoundTensors& tensors,
                              const std::string& name, const char* role) const {
    const absl::StatusOr<size_t> index = FindTensor(tensors.specs, name, role);
    return index.ok() ? index : Annotate(index.status(), LabelOf(step));
  }

  absl::StatusOr<size_t> Define(const std::string& name, Side source) {
    const auto [known, added] = tensors_.emplace(name, sources_.size());
    if (!added) {
      return Invalid("the tensor ", Quote(name), " comes from both ",
                     sources_[known->second].owner, " and ", source.owner);
    }
    sources_.push_back(std::move(source));
    graph_.readers.emplace_back();
    return known->second;
  }

  // What its config leaves out is as its first reader has it.
  absl::Status AddInput(const DeclaredTensor& input) {
    for (size_t step = 0; step < members_.size(); ++step) {
      for (const auto& [name, tensor] : config_.steps[step].inputs) {
        if (tensor != input.name) continue;
        const ClientSignature& reader = InterfaceOf(step).signature;
        INLAY_ASSIGN_OR_RETURN(const size_t index,
                               Find(step, reader.inputs, name, "input"));
        const TensorSpec& spec = graph_.signature.inputs.emplace_back(
            input.Over(reader.inputs.specs[index]));
        graph_.signature.optional_inputs += input.is_optional ? 1 : 0;
        return Define(
                   input.name,
                   {spec, input.shape ? config_.max_batch > 0 : reader.batched,
                    "the ensemble's input"})
            .status();
      }
    }
    return Invalid("no step reads the input ", Quote(input.name));
  }

  // The first that it reads and that nothing has given yet.
  std::optional<std::string> AwaitedBy(size_t step) const {
    for (const auto& [name, tensor] : config_.steps[step].inputs) {
      if (!tensors_.contains(tensor)) return tensor;
    }
    return std::nullopt;
  }

  absl::Status AddSteps() {
    std::vector<size_t> left;
    for (size_t step = 0; step < members_.size(); ++step) left.push_back(step);
    while (!left.empty()) {
      const auto next = std::ranges::find_if(
          left, [&](size_t step) { return !AwaitedBy(step); });
      if (next == left.end()) return WhyStuck(left);
      INLAY_RETURN_IF_ERROR(AddStep(*next));
      left.erase(next);
    }
    return absl::OkStatus();
  }

  // Follows what each step waits for, to a tensor that is missing or a cycle.
  absl::Status WhyStuck(absl::Span<const size_t> left) const {
    std::vector<size_t> path;
    size_t step = left[0];
    while (std::ranges::count(path, step) == 0) {
      path.push_back(step);
      const std::string tensor = AwaitedBy(step).value();
      const auto* source = std::ranges::find_if(left, [&](size_t other) {
        return std::ranges::any_of(
            config_.steps[other].outputs,
            [&](const auto& output) { return output.second == tensor; });
      });
      if (source == left.end()) {
        return Invalid(LabelOf(step), " reads the tensor ", Quote(tensor),
                       ", which is neither an input nor any step's output");
      }
      step = *source;
    }
    std::string cycle;
    for (auto part = std::ranges::find(path, step); part != path.end(); ++part)
      absl::StrAppend(&cycle, LabelOf(*part), " waits for ");
    return Invalid("its steps form a cycle: ", cycle, LabelOf(step));
  }

  absl::Status AddStep(size_t index) {
    EnsembleGraph::Step step = {.model = *members_[index],
                                .interface = InterfaceOf(index),
                                .label = LabelOf(index)};
    const ClientSignature& member = step.interface.signature;
    if (!step.model.sequence_rules &&
        member.max_batch.value_or(INT64_MAX) < config_.max_batch) {
      return Invalid(step.label, " has a max_batch_size of ", *member.max_batch,
                     ", which is less than the ensemble's");
    }
    INLAY_RETURN_IF_ERROR(AddReads(index, step));
    for (const auto& [name, tensor] : config_.steps[index].outputs) {
      INLAY_ASSIGN_OR_RETURN(const size_t output,
                             Find(index, member.outputs, name, "output"));
      Side source = {member.outputs.specs[output], member.batched, step.label};
      source.spec.labels = member.outputs.bindings[output].labels;
      INLAY_ASSIGN_OR_RETURN(const size_t made,
                             Define(tensor, std::move(source)));
      step.outputs.push_back({output, made});
    }
    std::vector<NamedTensor>& states = graph_.signature.initial_state;
    step.first_state = states.size();
    if (const auto& rules = step.model.sequence_rules) {
      for (const SequenceRules::State& state : rules->states)
        states.push_back({absl::StrCat("inlay.state.", states.size()),
                          state.initial.tensor});
      step.states = rules->states.size();
    }
    graph_.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  absl::Status AddReads(size_t index, EnsembleGraph::Step& step) {
    const ClientSignature& member = step.interface.signature;
    const std::map<std::string, std::string>& inputs =
        config_.steps[index].inputs;
    for (const auto& [name, tensor] : inputs) {
      INLAY_ASSIGN_OR_RETURN(const size_t input,
                             Find(index, member.inputs, name, "input"));
      const size_t read = tensors_.at(tensor);
      INLAY_ASSIGN_OR_RETURN(
          const BatchAxis axis,
          Connect(tensor, sources_[read],
                  {member.inputs.specs[input], member.batched, step.label}));
      step.inputs.push_back({name, {read, axis}});
      graph_.readers[read].push_back(graph_.steps.size());
    }
    for (size_t input = 0; input < member.inputs.specs.size(); ++input) {
      const std::string& name = member.inputs.specs[input].name;
      if (!inputs.contains(name) && !IsOptional(step.interface, input))
        return Invalid(step.label, " has no input_map for ", Quote(name));
    }
    return absl::OkStatus();
  }

  absl::Status AddResult(const DeclaredTensor& output) {
    const auto found = tensors_.find(output.name);
    if (found == tensors_.end() ||
        found->second < graph_.signature.inputs.size())
      return Invalid("no step gives the output ", Quote(output.name));
    const Side& source = sources_[found->second];
    const TensorSpec& spec =
        graph_.signature.outputs.emplace_back(output.Over(source.spec));
    INLAY_ASSIGN_OR_RETURN(
        const BatchAxis axis,
        Connect(output.name, source,
                {spec, config_.max_batch > 0, "the ensemble's output"}));
    graph_.results.push_back({found->second, axis});
    return absl::OkStatus();
  }

  const Declaration& config_;
  const absl::Span<const ModelHandle> members_;
  EnsembleGraph graph_;
  std::map<std::string, size_t> tensors_;
  std::vector<Side> sources_;  // Of each tensor.
};

}  // namespace

absl::StatusOr<EnsembleGraph> EnsembleGraph::Build(
    const Declaration& config, absl::Span<const ModelHandle> members) {
  return EnsembleBuilder(config, members).Build();
}

// A larger batch is left as it is, for its reader to refuse.
Tensor WithBatchAxis(const Tensor& tensor, BatchAxis axis) {
  Shape shape = tensor.shape();
  if (axis == BatchAxis::kAdded && shape.size() < kMaxRank) {
    shape.insert(shape.begin(), 1);
  } else if (axis == BatchAxis::kDropped && !shape.empty() && shape[0] == 1) {
    shape.erase(shape.begin());
  } else {
    return tensor;
  }
  return tensor.Reshaped(std::move(shape));
}

}  // namespace inlay
