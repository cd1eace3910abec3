#include "engine/run/flow.h"

#include <limits>
#include <utility>

#include "engine/ops/control.h"

namespace inlay {
namespace {

// It ends an endless loop within seconds or minutes, even with no deadline.
constexpr int64_t kMaxIterations = 10'000'000;

template <typename T>
absl::StatusOr<T> One(const Datum& datum, const char* what) {
  INLAY_ASSIGN_OR_RETURN(const Tensor* tensor, Expect<Tensor>(datum));
  if (tensor->type() == TypeOf<T>() && tensor->size() == 1) {
    return *tensor->data<T>();
  }
  return Invalid("expected ", what, " to be one ", TypeName(TypeOf<T>()),
                 ", got ", TypeName(tensor->type()), " ",
                 ShapeString(tensor->shape()));
}

// Some exporters declare a loop's counter and condition with one axis.
template <typename T>
Tensor AsDeclared(T value, const Graph::ValueInfo& info) {
  const bool listed = info.spec.dims && info.spec.dims->size() == 1;
  return Tensor::Of<T>(listed ? Shape{1} : Shape{}, {value});
}

bool IsGiven(const Datum& datum) { return datum.index() != 0; }

}  // namespace

void Flow::Start(const Body& main, MemoryBudget& memory, Dictionary& strings) {
  strings_ = &strings;
  memory_ = &memory;
  iterations_ = 0;
  Prepare(main);
  ++depth_;
}

void Flow::Clear() {
  for (Activation& activation : activations_) {
    activation.slots.clear();
    activation.stacks.clear();
  }
  data_.clear();
  unfinished_ = nullptr;
  depth_ = 0;
}

Flow::Activation& Flow::Prepare(const Body& body) {
  if (depth_ == activations_.size()) activations_.emplace_back();
  Activation& next = activations_[depth_];
  next.body = &body;
  next.segment = 0;
  next.slots.resize(body.stages.slots);
  for (const Segment::Input& constant : body.stages.constants) {
    next.slots[constant.slot] = *body.graph.constant(constant.value);
  }
  return next;
}

void Flow::Pass() {
  for (const int spent : segment().spent_slots) slot(spent) = {};
  ++top().segment;
}

absl::Status Flow::Advance() {
  const bool leaving = !at_segment();
  if (leaving) {
    for (const Segment::Output& result : body().stages.results) {
      data_.push_back(slot(result.slot));
    }
    top().slots.clear();
    --depth_;
  }
  const Node& node = body().graph.nodes[segment().nodes[0]];
  absl::Status status;
  if (!leaving) {
    status = Enter(node);
  } else if (node.op == kLoop) {
    status = EndTurn(node);
  } else {
    Yield();
  }
  data_.clear();
  return status.ok() ? status : Annotate(status, node.Label());
}

absl::Status Flow::Enter(const Node& node) {
  for (size_t i = 0; i + node.captures < node.inputs.size(); ++i) {
    const int from = segment().inputs[i].slot;
    data_.push_back(from == Segment::kNoSlot ? Datum() : slot(from));
  }
  if (node.op == kLoop) return BeginLoop(node);
  if (node.op == kIf) return Branch(node);
  const Stages::NodeInfo& info = body().stages.nodes[segment().nodes[0]];
  INLAY_ASSIGN_OR_RETURN(
      Datum result, info.def->interpret({node, data_, *memory_, *strings_,
                                         info.prepared.get(), unfinished_}));
  if (unfinished_ != nullptr) return absl::OkStatus();
  data_.assign(1, result);
  Yield();
  return absl::OkStatus();
}

absl::Status Flow::Branch(const Node& node) {
  INLAY_ASSIGN_OR_RETURN(const bool taken,
                         One<bool>(data_[0], "the condition"));
  // "else_branch" sorts before "then_branch".
  Descend(node, Prepare(*body().inner.at(segment().nodes[0])[taken ? 1 : 0]));
  return absl::OkStatus();
}

// `data_` has the most iterations, the condition, and the carried values.
absl::Status Flow::BeginLoop(const Node& node) {
  Activation& loop = Prepare(*body().inner.at(segment().nodes[0])[0]);
  loop.iteration = 0;
  loop.iterations = std::numeric_limits<int64_t>::max();
  if (IsGiven(data_[0])) {
    INLAY_ASSIGN_OR_RETURN(loop.iterations,
                           One<int64_t>(data_[0], "the trip count"));
  }
  loop.conditional = IsGiven(data_[1]);
  data_.erase(data_.begin());
  loop.stacks.assign(loop.body->graph.outputs.size() - data_.size(), {});
  return BeginTurn(node);
}

// `data_` has the condition, the carried values, and those to be stacked.
absl::Status Flow::EndTurn(const Node& node) {
  Activation& loop = activations_[depth_];
  const size_t first = data_.size() - loop.stacks.size();
  for (size_t i = 0; i < loop.stacks.size(); ++i) {
    INLAY_ASSIGN_OR_RETURN(const Tensor* item,
                           Expect<Tensor>(data_[first + i]));
    INLAY_RETURN_IF_ERROR(loop.stacks[i].Push(*item, *memory_));
  }
  data_.resize(first);
  ++loop.iteration;
  return BeginTurn(node);
}

// `data_` has the condition and the carried values. It may end the loop
// instead.
absl::Status Flow::BeginTurn(const Node& node) {
  Activation& loop = activations_[depth_];
  const Graph& graph = loop.body->graph;
  bool going = true;
  if (loop.conditional) {
    INLAY_ASSIGN_OR_RETURN(going, One<bool>(data_[0], "the condition"));
  }
  if (!going || loop.iteration >= loop.iterations) {
    for (const Stack& stack : loop.stacks) {
      const TensorSpec& declared = graph.outputs[data_.size()].spec;
      INLAY_ASSIGN_OR_RETURN(data_.emplace_back(), stack.Finish(declared));
    }
    loop.stacks.clear();
    loop.slots.clear();
    data_.erase(data_.begin());
    Yield();
    return absl::OkStatus();
  }
  if (++iterations_ > kMaxIterations) {
    return Invalid("the request's loops pass the limit of ", kMaxIterations,
                   " iterations");
  }
  Prepare(*loop.body);
  loop.slots[0] = AsDeclared(loop.iteration, graph.inputs[0]);
  loop.slots[1] = AsDeclared(true, graph.inputs[1]);
  std::move(data_.begin() + 1, data_.end(), loop.slots.begin() + 2);
  Descend(node, loop);
  return absl::OkStatus();
}

void Flow::Descend(const Node& node, Activation& inner) {
  const size_t count = inner.body->graph.inputs.size();
  for (int i = 1; i <= node.captures; ++i) {
    inner.slots[count - i] =
        slot(segment().inputs[node.inputs.size() - i].slot);
  }
  ++depth_;
}

void Flow::Yield() {
  for (size_t i = 0; i < segment().outputs.size(); ++i) {
    const int to = segment().outputs[i].slot;
    if (to != Segment::kNoSlot) slot(to) = std::move(data_[i]);
  }
  Pass();
}

}  // namespace inlay
