// MNN's branches and loops.
#include <memory>

#include "engine/formats/mnn/call.h"

namespace inlay::mnn {
namespace {

const Subgraph& Find(Call& call, const flatbuffers::String* name) {
  const auto& subgraphs = call.scope().file.subgraphs;
  const auto found = subgraphs.find(flatbuffers::GetString(name));
  if (found == subgraphs.end()) call.Fail(Invalid("its subgraph is missing"));
  if (call.scope().depth == kMaxDepth)
    call.Fail(Invalid("subgraphs nest past the limit of ", kMaxDepth));
  return TableOr<Subgraph>(found != subgraphs.end() ? found->second : nullptr);
}

// One use of a subgraph.
class Inner {
 public:
  // It is written into a graph of its own, or else into `host`.
  Inner(Call& call, const flatbuffers::String* name, Graph* host = nullptr)
      : call_(call),
        source_(Find(call, name)),
        scope_{call.scope().file, host != nullptr ? *host : *graph_,
               source_.tensor_names(), call.scope().depth + 1} {
    for (int i = 0; i < CountOf(source_.tensor_names()); ++i)
      by_name_.emplace(scope_.NameOf(i), i);
    scope_.file.operands += std::ssize(by_name_);
  }

  const Subgraph& source() const { return source_; }
  const inlay::Subgraph& graph() const { return graph_; }
  void Write() { scope_.Write(source_.operators()); }

  int64_t Tensor(const flatbuffers::String* name) const {
    const auto found = by_name_.find(name->str());
    return found != by_name_.end() ? found->second : -1;
  }

  // A new input, which stands for `outer`.
  Operand AddInput(Operand outer) {
    outer.value = graph_->AddInput({.type = outer.type});
    return outer;
  }
  void AddOutput(const Operand& result) {
    graph_->outputs.push_back({{.type = result.type}, result.value});
  }

  void Bind(int64_t tensor, const Operand& operand) {
    scope_.tensors[tensor] = operand;
  }

  // Gives each of the names in `aliases` the operand in its place.
  void BindAll(const flatbuffers::Vector<flatbuffers::Offset<Names>>& aliases,
               const std::vector<Operand>& operands) {
    for (size_t i = 0; i < aliases.size(); ++i) {
      const Strings* names = aliases.Get(i)->names();
      scope_.file.operands += CountOf(names);
      for (int n = 0;
           n < CountOf(names) && scope_.file.operands <= kMaxOperands; ++n)
        Bind(Tensor(names->Get(n)), operands[i]);
    }
  }

  Operand Result(int64_t tensor) {
    const auto found = scope_.tensors.find(tensor);
    if (found != scope_.tensors.end()) return found->second;
    call_.Fail(Invalid("nothing makes one of its subgraph's outputs"));
    return {};
  }

  Operand Cast(const Operand& x, DataType type) {
    const Node label{.op = EnumNameKind(call_.source().kind())};
    return {Call(scope_, call_.source(), label).Cast(x.value, type), type,
            x.layout};
  }

 private:
  Call& call_;
  const Subgraph& source_;
  const inlay::Subgraph graph_ = std::make_shared<Graph>();
  Scope scope_;
  std::map<std::string, int64_t> by_name_;
};

// One value will be either of these.
void CheckAlike(Call& call, const Operand& a, const Operand& b) {
  if (a.type != b.type ||
      (a.layout == Layout::Nhwc) != (b.layout == Layout::Nhwc)) {
    call.Fail(
        Unsupported("an output whose type or layout varies is not supported"));
  }
}

std::vector<ValueId> DefineAll(Call& call,
                               const std::vector<Operand>& results) {
  std::vector<ValueId> values;
  for (const Operand& result : results) {
    values.push_back(call.NewValue());
    call.Define({values.back(), result.type, result.layout}, values.size() - 1);
  }
  return values;
}

// `side` is 0 for the branch that a true condition takes.
inlay::Subgraph Branch(Call& call, const flatbuffers::String* name, int side,
                       std::vector<Operand>& results) {
  const auto& options = call.options<If>();
  Inner inner(call, name);
  std::vector<Operand> inputs(call.input_count());
  for (size_t i = 1; i < inputs.size(); ++i)
    inputs[i] = inner.AddInput(call.operand(i));
  inner.BindAll(*options.inputs(), inputs);
  inner.Write();
  for (int i = 0; i < CountOf(options.outputs()); ++i) {
    const Strings* names = options.outputs()->Get(i)->names();
    const Operand result = inner.Result(
        CountOf(names) == 2 ? inner.Tensor(names->Get(side)) : INT64_MIN);
    inner.AddOutput(result);
    if (side == 0) {
      results.push_back(result);
    } else {
      CheckAlike(call, results[i], result);
    }
  }
  return inner.graph();
}

void IfOp(Call& call) {
  const auto& options = call.options<If>();
  std::vector<ValueId> inputs = call.all();
  if (inputs.empty() || std::ssize(inputs) != CountOf(options.inputs()) ||
      CountOf(call.source().outputs()) != CountOf(options.outputs())) {
    return call.Fail(Invalid("its operands do not match its aliases"));
  }
  inputs[0] = call.Cast(inputs[0], DataType::kBool);
  std::vector<Operand> results;
  const inlay::Subgraph taken = Branch(call, options.then_graph(), 0, results);
  const inlay::Subgraph other = Branch(call, options.else_graph(), 1, results);
  call.AddTo(DefineAll(call, results), "If", inputs,
             {{"then_branch", taken}, {"else_branch", other}})
      .captures = static_cast<int>(inputs.size()) - 1;
}

// ONNX's Loop, with a count and a truth value that are int32.
void CountedLoop(Call& call) {
  const auto& options = call.options<While>();
  Inner inner(call, options.body());
  const std::vector<int64_t> takes = Listed(inner.source().inputs());
  const std::vector<int64_t> gives = Listed(inner.source().outputs());
  std::vector<ValueId> inputs = call.all();
  if (inputs.size() < 2 || takes.size() != inputs.size() ||
      gives.size() != call.output_count() + 1 ||
      gives.size() + 1 < takes.size()) {
    return call.Fail(Invalid("its operands do not match its body's"));
  }
  for (size_t i = 0; i < takes.size(); ++i) {
    if (i < 2) {
      const DataType type = i == 0 ? DataType::kInt64 : DataType::kBool;
      inputs[i] = call.Cast(inputs[i], type);
      inner.Bind(takes[i],
                 inner.Cast(inner.AddInput({.type = type}), DataType::kInt32));
    } else {
      inner.Bind(takes[i], inner.AddInput(call.operand(i)));
    }
  }
  inner.Write();
  inner.AddOutput(inner.Cast(inner.Result(gives[0]), DataType::kBool));
  std::vector<Operand> results;
  for (size_t i = 1; i < gives.size(); ++i) {
    inner.AddOutput(results.emplace_back(inner.Result(gives[i])));
    if (i + 1 < takes.size())
      CheckAlike(call, call.operand(i + 1), results.back());
  }
  call.AddTo(DefineAll(call, results), "Loop", inputs,
             {{"body", inner.graph()}});
}

// Writes a loop's condition on `state` into `host`.
ValueId Condition(Call& call, const std::vector<Operand>& state, Graph& host) {
  const auto& options = call.options<While>();
  Inner inner(call, options.condition(), &host);
  inner.BindAll(*options.inputs(), state);
  inner.Write();
  const std::vector<int64_t> gives = Listed(inner.source().outputs());
  return inner
      .Cast(inner.Result(gives.empty() ? INT64_MIN : gives[0]), DataType::kBool)
      .value;
}

// TensorFlow's loop. Every input is carried, and its condition is found before
// the loop and at the end of each iteration.
void ConditionalLoop(Call& call) {
  const auto& options = call.options<While>();
  if (call.input_count() == 0 ||
      CountOf(call.source().inputs()) != CountOf(options.inputs()) ||
      CountOf(call.source().outputs()) != CountOf(options.outputs()))
    return call.Fail(Invalid("its operands do not match its aliases"));
  Inner body(call, options.body());
  body.AddInput({.type = DataType::kInt64});
  body.AddInput({.type = DataType::kBool});
  std::vector<Operand> first;
  std::vector<Operand> state;
  for (size_t i = 0; i < call.input_count(); ++i)
    state.push_back(body.AddInput(first.emplace_back(call.operand(i))));
  body.BindAll(*options.inputs(), state);
  body.Write();
  if (!call.scope().file.status.ok()) return;

  std::multimap<std::string, size_t> places;  // In the state, by name.
  for (size_t i = 0; i < state.size(); ++i) {
    const Strings* names = options.inputs()->Get(i)->names();
    for (int n = 0; n < CountOf(names); ++n)
      places.emplace(names->Get(n)->str(), i);
  }
  std::map<std::string, size_t>
      updated;  // The place that a result has gone to.
  for (int u = 0; u < CountOf(options.updates()); ++u) {
    const Strings* pair = options.updates()->Get(u)->names();
    if (CountOf(pair) != 2)
      return call.Fail(Invalid("an update is not a pair"));
    const Operand result = body.Result(body.Tensor(pair->Get(0)));
    for (auto node = places.extract(pair->Get(1)->str()); node;
         node = places.extract(node.key())) {
      CheckAlike(call, state[node.mapped()], result);
      state[node.mapped()] = result;
      updated[pair->Get(0)->str()] = updated[node.key()] = node.mapped();
    }
  }
  updated.insert(places.begin(), places.end());

  body.AddOutput({Condition(call, state, *body.graph()), DataType::kBool});
  std::vector<ValueId> inputs = {kNoValue,
                                 Condition(call, first, call.graph())};
  std::vector<ValueId> outputs;
  for (size_t i = 0; i < state.size(); ++i) {
    body.AddOutput(state[i]);
    inputs.push_back(first[i].value);
    outputs.push_back(first[i].value = call.NewValue());
  }
  call.AddTo(outputs, "Loop", inputs, {{"body", body.graph()}});
  for (size_t i = 0; i < call.output_count(); ++i) {
    const auto place = updated.find(options.outputs()->Get(i)->str());
    if (place == updated.end())
      return call.Fail(
          Unsupported("an output that is not carried is not supported"));
    call.Define(first[place->second], i);
  }
}

void WhileOp(Call& call) {
  const auto& options = call.options<While>();
  if (options.body() == nullptr)
    return call.Fail(Unsupported("loops over regions are not supported"));
  if (options.condition() != nullptr) {
    ConditionalLoop(call);
  } else {
    CountedLoop(call);
  }
}

constexpr Translation kControlTranslations[] = {{Kind::If, IfOp},
                                                {Kind::While, WhileOp}};

}  // namespace

absl::Span<const Translation> ControlTranslations() {
  return kControlTranslations;
}

}  // namespace inlay::mnn
