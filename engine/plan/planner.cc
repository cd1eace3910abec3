#include "engine/plan/planner.h"

#include <algorithm>
#include <utility>

#include "engine/plan/compile.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/link.h"

namespace inlay {
namespace {

using Home = Program::Home;
using Kind = Cache::Account::Kind;

// Constants up to this size take part in planning. Larger ones do only if a
// shape depends on them, so that the weight store is free to release them.
constexpr int64_t kMaxPlanningConstantBytes = 64 << 10;
// A larger value that decides no shape is computed on each run rather than kept
// with every plan.
constexpr int64_t kMaxPlannedBytes = 1 << 20;
// Values up to this size go into a key whole, so that equal ones share entries.
constexpr int64_t kMaxKeyedBytes = 256;

// An entry of the shape cache: an operator's results, or else its steps.
struct Lowered {
  int64_t Bytes() const {
    size_t bytes = sizeof(Lowered) + lowering.steps.capacity() * sizeof(Step) +
                   lowering.locals.capacity() * sizeof(Lowering::Local) +
                   lowering.outputs.size() * sizeof(Value);
    for (const Step& step : lowering.steps) {
      bytes += 2 * (step.inputs.size() + step.outputs.size()) * sizeof(Operand);
    }
    constexpr int64_t kTensorOverhead = 128;
    for (const Lowering::Local& local : lowering.locals) {
      if (local.constant)
        bytes += local.constant->byte_size() + kTensorOverhead;
    }
    for (const Tensor& value : values)
      bytes += value.byte_size() + kTensorOverhead;
    return static_cast<int64_t>(bytes);
  }

  Lowering lowering;
  Tensors values;
  uint64_t first_serial = 0;
};

template <typename T>
void AppendBytes(const T& value, std::string& key) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

bool OnlyMoves(const Lowering& lowering) {
  return std::ranges::all_of(lowering.steps, [](const Step& step) {
    return step.As<MoveStep>() != nullptr;
  });
}

}  // namespace

// Builds one plan: finds each node's lowering or values, links, and compiles.
class Planner::SegmentPlanner {
 public:
  SegmentPlanner(Planner& model, const Segment& segment)
      : model_(model), segment_(segment), states_(model.graph_.values.size()) {
    program_.steps.reserve(segment.nodes.size());
    program_.tensors.reserve(2 * segment.nodes.size());
    entries_.reserve(segment.nodes.size());
  }

  absl::StatusOr<Plan> Build(absl::Span<const Op::Argument> inputs) && {
    for (size_t i = 0; i < inputs.size(); ++i) {
      State& state = states_[segment_.inputs[i].value];
      state = {inputs[i]};
      const int64_t size = ElementCount(*inputs[i].shape);
      if (size == 0 || inputs[i].values != nullptr) continue;
      state.at = {program_.Add({inputs[i].type, size, Home::kInput,
                                static_cast<int>(i)}),
                  View::Dense(size)};
    }
    for (const int node : segment_.nodes) {
      const absl::Status status = AddNode(node);
      if (!status.ok())
        return Annotate(status, model_.graph_.nodes[node].Label());
    }
    for (const Segment::Output& output : segment_.outputs) {
      INLAY_RETURN_IF_ERROR(AddSegmentOutput(output));
    }
    INLAY_ASSIGN_OR_RETURN(
        Plan plan,
        Compile(std::move(program_), &model_.store_, model_.memory_limit_));
    plan.moving_nodes = std::move(moving_nodes_);
    plan.planned_nodes = planned_nodes_;
    return plan;
  }

 private:
  // What is known of one graph value.
  struct State {
    Op::Argument argument = {};  // No shape until the value is first met.
    // Names these values uniquely within the model; 0 if nothing does.
    uint64_t serial = 0;
    int node = -1;
    Operand at;  // For known values, absent until a step reads them.
  };

  State& StateOf(ValueId value) {
    State& state = states_[value];
    if (state.argument.shape == nullptr) {
      const Weight& weight = model_.weights_[value];
      state.argument = {weight.type, &weight.shape,
                        model_.graph_.constant(value)};
      state.serial = value + 1;
    }
    return state;
  }

  const Operand& PlaceOf(ValueId value) {
    State& state = StateOf(value);
    const auto [type, shape, values] = state.argument;
    if (state.at.present() || ElementCount(*shape) == 0) return state.at;
    const WeightId weight = model_.weights_[value].id;
    if (weight < 0) return state.at = AddConstant(*values, program_);
    const int64_t size = ElementCount(*shape);
    return state.at = {
               program_.Add({type, size, Home::kWeight, weight, values}),
               View::Dense(size)};
  }

  absl::Status AddNode(int index) {
    const Node& node = model_.graph_.nodes[index];
    const OpDef& def = *model_.stages_.nodes[index].def;
    INLAY_ASSIGN_OR_RETURN(const Lowered* lowered, FindLowered(index));

    Operands places;
    if (lowered->values.empty()) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const bool read =
            node.inputs[i] != kNoValue && def.need(i) != Need::kShapeAlone;
        places.push_back(read ? PlaceOf(node.inputs[i]) : Operand());
      }
      places = Link(lowered->lowering, std::move(places), index, program_);
      if (OnlyMoves(lowered->lowering)) moving_nodes_.push_back(index);
    } else {
      ++planned_nodes_;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      State& state = states_[node.outputs[i]];
      state.node = index;
      if (lowered->values.empty()) {
        const Value& value = lowered->lowering.outputs[i];
        state.argument = {value.type, &value.shape, nullptr};
        state.at = std::move(places[i]);
      } else {
        const Tensor& value = lowered->values[i];
        state.argument = {value.type(), &value.shape(), &value};
        state.serial = lowered->first_serial + i;
      }
    }
    return absl::OkStatus();
  }

  // The key holds exactly what the operator is shown. It does not name the
  // node, so the repeated layers of a network share their entries.
  absl::StatusOr<const Lowered*> FindLowered(int index) {
    const Node& node = model_.graph_.nodes[index];
    const Stages::NodeInfo& info = model_.stages_.nodes[index];
    bool computable = !info.def->random;
    for (size_t i = 0; computable && i < node.inputs.size(); ++i) {
      computable = node.inputs[i] == kNoValue ||
                   info.def->need(i) == Need::kShapeAlone ||
                   StateOf(node.inputs[i]).argument.values != nullptr;
    }

    key_.clear();
    AppendBytes(info.signature, key_);
    key_ += static_cast<char>(
        computable ? 1 + info.decides_shape + 2 * info.feeds_planning : 0);
    arguments_.clear();
    values_.clear();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      static const State kAbsent;
      const State& state =
          node.inputs[i] == kNoValue ? kAbsent : StateOf(node.inputs[i]);
      const Need need = info.def->need(i);
      const bool shown = need == Need::kValues || need == Need::kValuesIfKnown;
      const bool used = shown || (computable && need != Need::kShapeAlone);
      values_.push_back(used ? state.argument.values : nullptr);
      arguments_.push_back(state.argument);
      if (!shown) arguments_.back().values = nullptr;
      AppendToKey(state, values_.back());
    }

    INLAY_ASSIGN_OR_RETURN(entries_.emplace_back(),
                           model_.account_.Get(Kind::kShape, key_, [&] {
                             return Lower(node, info, computable);
                           }));
    return static_cast<const Lowered*>(entries_.back().get());
  }

  void AppendToKey(const State& state, const Tensor* values) {
    if (state.argument.shape == nullptr) {
      key_ += 'a';
    } else if (values == nullptr) {
      inlay::AppendToKey(state.argument.type, *state.argument.shape,
                         key_ += 's');
    } else if (state.serial != 0 && values->byte_size() > kMaxKeyedBytes) {
      AppendBytes(state.serial, key_ += 'n');
    } else {
      inlay::AppendToKey(*values, key_ += 'v');
    }
  }

  absl::StatusOr<Cache::Account::Built> Lower(const Node& node,
                                              const Stages::NodeInfo& info,
                                              bool computable) {
    const auto lowered = std::make_shared<Lowered>();
    INLAY_ASSIGN_OR_RETURN(
        Lowering lowering,
        Op::Lower(*info.def, node, arguments_, model_.memory_limit_));
    int64_t bytes = 0;
    for (const Value& value : lowering.outputs)
      bytes += value.size() * SizeOf(value.type);
    // A view that only kernels read is cheaper left as it is.
    const bool worthwhile = bytes <= kMaxPlannedBytes &&
                            (info.feeds_planning || !lowering.steps.empty());
    if (computable && (info.decides_shape || worthwhile)) {
      INLAY_ASSIGN_OR_RETURN(lowered->values,
                             Evaluate(lowering, values_, model_.memory_limit_));
      lowered->first_serial =
          model_.next_serial_.fetch_add(lowered->values.size());
    } else {
      lowered->lowering = std::move(lowering);
    }
    return Cache::Account::Built{lowered, lowered->Bytes()};
  }

  absl::Status AddSegmentOutput(const Segment::Output& output) {
    const State& state = StateOf(output.value);
    const DataType type = state.argument.type;
    if (output.port >= 0) {
      const TensorSpec& spec = model_.graph_.outputs[output.port].spec;
      if (spec.type != type) {
        return Invalid("output \"", spec.name, "\" is declared as ",
                       TypeName(spec.type), ", but the graph computes ",
                       TypeName(type));
      }
    }
    AddOutput({type, *state.argument.shape, PlaceOf(output.value)}, state.node,
              program_);
    return absl::OkStatus();
  }

  Planner& model_;
  const Segment& segment_;
  std::vector<State> states_;  // By value.
  // The states and the program point into these.
  std::vector<std::shared_ptr<const void>> entries_;
  Program program_;
  std::vector<int> moving_nodes_;
  int planned_nodes_ = 0;

  // Of the node being looked up.
  std::string key_;
  std::vector<Op::Argument> arguments_;
  std::vector<const Tensor*> values_;
};

Planner::Planner(Graph graph, Cache& cache, int64_t memory_limit)
    : graph_(std::move(graph)),
      stages_(AssignStages(graph_)),
      weights_(graph_.values.size(), Weight{-1}),
      account_(cache),
      memory_limit_(memory_limit),
      next_serial_(graph_.values.size() + 1) {
  for (size_t value = 0; value < graph_.values.size(); ++value) {
    std::optional<Tensor>& constant = graph_.values[value].constant;
    if (!constant) continue;
    weights_[value] = {store_.Add(*constant), constant->type(),
                       constant->shape()};
    if (constant->byte_size() > kMaxPlanningConstantBytes &&
        !stages_.needed[value]) {
      constant.reset();
    }
  }
}

absl::StatusOr<std::shared_ptr<const Plan>> Planner::PlanFor(
    int segment, absl::Span<const Op::Argument> inputs, std::string& key) {
  key.clear();
  AppendBytes(segment, key);
  for (const auto& [type, shape, values] : inputs) {
    if (values != nullptr) {
      AppendToKey(*values, key);
    } else {
      AppendToKey(type, *shape, key);
    }
  }
  const auto build = [&]() -> absl::StatusOr<Cache::Account::Built> {
    // Cached values may share these tensors' elements, so they cannot stay the
    // request's own.
    std::vector<Op::Argument> lasting(inputs.begin(), inputs.end());
    std::vector<Tensor> copies(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor* values = inputs[i].values;
      if (values == nullptr) continue;
      INLAY_ASSIGN_OR_RETURN(copies[i],
                             Tensor::Allocate(values->type(), values->shape()));
      std::copy_n(values->data(), values->byte_size(),
                  copies[i].mutable_data());
      lasting[i].values = &copies[i];
    }
    INLAY_ASSIGN_OR_RETURN(
        Plan plan,
        SegmentPlanner(*this, stages_.segments[segment]).Build(lasting));
    const int64_t bytes = plan.Bytes();
    return Cache::Account::Built{std::make_shared<Plan>(std::move(plan)),
                                 bytes};
  };
  INLAY_ASSIGN_OR_RETURN(auto plan, account_.Get(Kind::kPlan, key, build));
  return std::static_pointer_cast<const Plan>(std::move(plan));
}

absl::Status Planner::PlanAhead() {
  const std::vector<Segment::Input>& inputs = stages_.segments[0].inputs;
  std::vector<Shape> shapes(inputs.size());
  std::vector<Op::Argument> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = graph_.inputs[inputs[i].slot].spec;
    if (inputs[i].keyed || !spec.dims) return absl::OkStatus();
    for (const Dim& dim : *spec.dims) {
      if (dim.size == Dim::kAny) return absl::OkStatus();
      shapes[i].push_back(dim.size);
    }
    INLAY_RETURN_IF_ERROR(CheckedByteSize(spec.type, shapes[i]).status());
    arguments.push_back({spec.type, &shapes[i], nullptr});
  }
  std::string key;
  return PlanFor(0, arguments, key).status();
}

}  // namespace inlay
