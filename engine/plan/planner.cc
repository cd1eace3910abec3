#include "engine/plan/planner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/ops/control.h"
#include "engine/passes/link.h"
#include "engine/plan/compile.h"
#include "engine/plan/evaluate.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"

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
  int64_t first_serial = 0;
};

bool OnlyMoves(const Lowering& lowering) {
  return std::ranges::all_of(lowering.steps, [](const Step& step) {
    return step.As<MoveStep>() != nullptr;
  });
}

// By value: whether its one reader is a product that packs it the same way for
// every shape.
std::vector<bool> FindWeightsOfOneProduct(const Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<bool> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Tensor* weights = graph.constant(node.input(1));
    if (weights != nullptr && uses[node.inputs[1]] == 1 &&
        (node.op == "Conv" || ((node.op == "MatMul" || node.op == "Gemm") &&
                               weights->shape().size() == 2)))
      found[node.inputs[1]] = true;
  }
  return found;
}

}  // namespace

// Builds one plan: finds each node's lowering or values, links, and compiles.
class Planner::SegmentPlanner {
 public:
  SegmentPlanner(Planner& model, const Body& body, const Segment& segment)
      : model_(model),
        body_(body),
        segment_(segment),
        states_(model.initial_states_[body.number]) {
    program_.steps.reserve(segment.nodes.size());
    program_.tensors.reserve(2 * segment.nodes.size());
    places_.reserve(2 * segment.nodes.size());
    entries_.reserve(segment.nodes.size());
  }

  absl::StatusOr<Plan> Build(absl::Span<const Op::Argument> inputs,
                             OutputSet unwanted = 0) && {
    for (size_t i = 0; i < inputs.size(); ++i) {
      State& state = states_[segment_.inputs[i].value];
      state = {inputs[i]};
      const int64_t size = ElementCount(*inputs[i].shape);
      if (size == 0 || inputs[i].values != nullptr) continue;
      const int index = static_cast<int>(i);
      SetPlace(state,
               {program_.Add({inputs[i].type, size, Home::kInput, index}),
                View::Dense(size)});
    }
    for (const int node : segment_.nodes) {
      const absl::Status status = AddNode(node);
      if (!status.ok())
        return Annotate(status, body_.graph.nodes[node].Label());
    }
    for (const Segment::Output& output : segment_.outputs) {
      if ((unwanted & 1) != 0) {
        program_.outputs.push_back({states_[output.value].argument.type, {0}});
      } else {
        INLAY_RETURN_IF_ERROR(AddSegmentOutput(output));
      }
      unwanted >>= 1;
    }
    INLAY_ASSIGN_OR_RETURN(
        Plan plan,
        Compile(std::move(program_), &model_.store_, model_.memory_limit_,
                model_.threads_, body_.graph.nodes));
    plan.moving_nodes = std::move(moving_nodes_);
    plan.planned_nodes = planned_nodes_;
    return plan;
  }

 private:
  void SetPlace(State& state, Operand&& place) {
    state.place = static_cast<int>(places_.size());
    places_.push_back(std::move(place));
  }

  // Known values enter the program only once a step reads them.
  const Operand& PlaceOf(ValueId value) {
    State& state = states_[value];
    if (state.place < 0) {
      const auto [type, shape, values] = state.argument;
      const int64_t size = ElementCount(*shape);
      if (size == 0) {
        SetPlace(state, {});
      } else if (state.weight < 0) {
        SetPlace(state, AddConstant(*values, program_));
      } else {
        SetPlace(
            state,
            {program_.Add({type, size, Home::kWeight, state.weight, values}),
             View::Dense(size)});
      }
    }
    return places_[state.place];
  }

  absl::Status AddNode(int index) {
    const Stages::NodeInfo& node = body_.stages.nodes[index];
    INLAY_ASSIGN_OR_RETURN(const Lowered* lowered, FindLowered(index));

    operands_.clear();
    if (lowered->values.empty()) {
      for (const auto [value, need] : node.inputs) {
        if (value != kNoValue && need != Need::kShapeAlone) {
          operands_.push_back(PlaceOf(value));
        } else {
          operands_.emplace_back();
        }
      }
      Link(lowered->lowering, index, operands_, program_);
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
        SetPlace(state, std::move(operands_[i]));
      } else {
        const Tensor& value = lowered->values[i];
        state.argument = {value.type(), &value.shape(), &value};
        state.serial = lowered->first_serial + static_cast<int64_t>(i);
      }
    }
    return absl::OkStatus();
  }

  // The key holds exactly what the operator is shown. It does not name the
  // node, so the repeated layers of a network share their entries.
  absl::StatusOr<const Lowered*> FindLowered(int index) {
    const Stages::NodeInfo& node = body_.stages.nodes[index];
    const bool computable =
        !node.random && std::ranges::all_of(node.inputs, [&](Stages::Use use) {
          return use.value == kNoValue || use.need == Need::kShapeAlone ||
                 states_[use.value].argument.values != nullptr;
        });
    const int policy =
        computable ? 1 + node.decides_shape + 2 * node.feeds_planning : 0;
    key_.assign({node.signature, policy});
    arguments_.clear();
    values_.clear();
    for (const auto [value, need] : node.inputs) {
      static constexpr State kAbsent;
      const State& state = value == kNoValue ? kAbsent : states_[value];
      const bool shown = need == Need::kValues || need == Need::kValuesIfKnown;
      const bool used = shown || (computable && need != Need::kShapeAlone);
      values_.push_back(used ? state.argument.values : nullptr);
      arguments_.push_back(state.argument);
      if (!shown) arguments_.back().values = nullptr;
      AddToKey(state, values_.back());
    }

    const absl::string_view key(reinterpret_cast<const char*>(key_.data()),
                                key_.size() * sizeof(int64_t));
    INLAY_ASSIGN_OR_RETURN(
        entries_.emplace_back(), model_.account_.Get(Kind::kShape, key, [&] {
          return Lower(body_.graph.nodes[index], node, computable);
        }));
    return static_cast<const Lowered*>(entries_.back().get());
  }

  // Each input starts with a word that tells how to read what follows.
  void AddToKey(const State& state, const Tensor* values) {
    enum Form : uint8_t { kAbsent, kSerial, kShape, kShapeAndValues };
    const Shape* shape = state.argument.shape;
    if (shape == nullptr) return key_.push_back(kAbsent);
    const int64_t bytes = values != nullptr ? values->byte_size() : 0;
    if (state.serial != 0 && bytes > kMaxKeyedBytes) {
      key_.push_back(kSerial);
      return key_.push_back(state.serial);
    }
    key_.push_back(std::ssize(*shape) << 16 |
                   static_cast<int>(state.argument.type) << 8 |
                   (values != nullptr ? kShapeAndValues : kShape));
    for (const int64_t extent : *shape) key_.push_back(extent);
    for (int64_t done = 0; done < bytes; done += 8) {
      std::memcpy(&key_.emplace_back(), values->data() + done,
                  std::min<int64_t>(bytes - done, 8));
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
                            IsQuick(lowering, values_) &&
                            (info.feeds_planning || !lowering.steps.empty());
    if (computable && (info.decides_shape || worthwhile)) {
      INLAY_ASSIGN_OR_RETURN(lowered->values,
                             Evaluate(lowering, values_, model_.memory_limit_));
      lowered->first_serial =
          model_.next_serial_.fetch_add(std::ssize(lowered->values));
    } else {
      lowered->lowering = std::move(lowering);
    }
    return Cache::Account::Built{lowered, lowered->Bytes()};
  }

  absl::Status AddSegmentOutput(const Segment::Output& output) {
    const State& state = states_[output.value];
    const DataType type = state.argument.type;
    if (output.result >= 0) {
      const TensorSpec& spec = body_.graph.outputs[output.result].spec;
      if (spec.type != type) {
        return Invalid("output ", Quote(spec.name), " is declared as ",
                       TypeName(spec.type), ", but the graph computes ",
                       TypeName(type));
      }
    }
    AddOutput({type, *state.argument.shape, PlaceOf(output.value)}, state.node,
              program_);
    return absl::OkStatus();
  }

  Planner& model_;
  const Body& body_;
  const Segment& segment_;
  std::vector<State> states_;  // By value.
  std::vector<Operand> places_;
  // The states and the program point into these.
  std::vector<std::shared_ptr<const void>> entries_;
  Program program_;
  std::vector<int> moving_nodes_;
  int planned_nodes_ = 0;

  // Of the node being looked up.
  std::vector<int64_t> key_;
  std::vector<Operand> operands_;
  std::vector<Op::Argument> arguments_;
  std::vector<const Tensor*> values_;
};

Planner::Planner(Compiled compiled, Cache& cache, MemoryBudget& memory,
                 int threads)
    : strings_(compiled.graph.strings),
      store_(memory, std::move(compiled.weights), compiled.precision),
      account_(cache),
      memory_limit_(memory.limit()),
      threads_(threads) {
  Signatures signatures;
  absl::Span<const WeightId> ids = compiled.ids;
  AddBody(std::move(compiled.graph), signatures, ids);
}

const Body& Planner::AddBody(Graph graph, Signatures& signatures,
                             absl::Span<const WeightId>& ids) {
  const auto number = static_cast<int>(bodies_.size());
  Stages stages = AssignStages(graph, /*is_subgraph=*/number > 0, signatures);
  bodies_.push_back({number, std::move(graph), std::move(stages)});
  Body& body = bodies_.back();
  initial_states_.emplace_back(body.graph.values.size());
  const std::vector<bool> has_one_product = FindWeightsOfOneProduct(body.graph);
  for (ValueId value = 0; value < std::ssize(body.graph.values); ++value) {
    std::optional<Tensor>& constant = body.graph.values[value].constant;
    if (!constant) continue;
    State& state = initial_states_.back()[value];
    const Shape& shape = *constant_shapes_.insert(constant->shape()).first;
    state = {.argument = {constant->type(), &shape, &*constant},
             .serial = next_serial_++,
             .weight = ids.empty()
                           ? store_.Add(*constant, has_one_product[value])
                           : ids[0]};
    ids.remove_prefix(ids.empty() ? 0 : 1);
    if (constant->byte_size() > kMaxPlanningConstantBytes &&
        !body.stages.needed[value]) {
      state.argument.values = nullptr;
      constant.reset();
    }
  }
  for (int n = 0; n < std::ssize(body.graph.nodes); ++n) {
    const Node& node = body.graph.nodes[n];
    has_loops_ |= node.op == kLoop;
    for (Graph* inner : node.Subgraphs()) {
      body.inner[n].push_back(&AddBody(std::move(*inner), signatures, ids));
    }
  }
  return body;
}

void Planner::MakeKey(const Body& body, int segment,
                      absl::Span<const Op::Argument> inputs, OutputSet unwanted,
                      std::string& key) {
  const int place[] = {body.number, segment};
  key.assign(reinterpret_cast<const char*>(place), sizeof(place));
  key.append(reinterpret_cast<const char*>(&unwanted), sizeof(unwanted));
  for (const auto& [type, shape, values] : inputs) {
    if (values != nullptr) {
      AppendToKey(*values, key);
    } else {
      AppendToKey(type, *shape, key);
    }
  }
}

std::shared_ptr<const Plan> Planner::CachedPlan(
    const Body& body, int segment, absl::Span<const Op::Argument> inputs,
    std::string& key, OutputSet unwanted) {
  MakeKey(body, segment, inputs, unwanted, key);
  return std::static_pointer_cast<const Plan>(account_.Find(Kind::kPlan, key));
}

absl::StatusOr<std::shared_ptr<const Plan>> Planner::PlanFor(
    const Body& body, int segment, absl::Span<const Op::Argument> inputs,
    std::string& key, OutputSet unwanted) {
  MakeKey(body, segment, inputs, unwanted, key);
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
        Plan plan, SegmentPlanner(*this, body, body.stages.segments[segment])
                       .Build(lasting, unwanted));
    if (body.number == 0 && segment == 0) Remember(inputs);
    const int64_t bytes = plan.Bytes();
    return Cache::Account::Built{std::make_shared<Plan>(std::move(plan)),
                                 bytes};
  };
  INLAY_ASSIGN_OR_RETURN(auto plan, account_.Get(Kind::kPlan, key, build));
  return std::static_pointer_cast<const Plan>(std::move(plan));
}

absl::Status Planner::PlanStart(const InputShapes& shapes, bool keep) {
  const Segment& segment = main().stages.segments[0];
  if (shapes.size() != segment.inputs.size())
    return Invalid("expected a shape for each input");
  std::vector<Op::Argument> arguments;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const DataType type =
        TypeInRun(main().graph.inputs[segment.inputs[i].slot].spec.type);
    INLAY_RETURN_IF_ERROR(CheckedByteSize(type, shapes[i]).status());
    arguments.push_back({type, &shapes[i], nullptr});
  }
  std::string key;
  return keep
             ? PlanFor(main(), 0, arguments, key).status()
             : SegmentPlanner(*this, main(), segment).Build(arguments).status();
}

}  // namespace inlay
