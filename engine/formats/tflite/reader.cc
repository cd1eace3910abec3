#include "engine/formats/tflite/reader.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

#include "absl/strings/str_join.h"
#include "engine/formats/tflite/call.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/quote.h"

namespace inlay {
namespace tflite {
namespace {

using Values = std::vector<ValueId>;
using Aliases = flatbuffers::Vector<flatbuffers::Offset<Alias>>;

const Translation* FindTranslation(const std::string& name) {
  for (const auto family : {ArithmeticTranslations(), LayerTranslations(),
                            MovementTranslations(), SignalTranslations()}) {
    const auto* found = std::ranges::find(family, name, &Translation::name);
    if (found != family.end()) return found;
  }
  return nullptr;
}

std::string NameOf(const OperatorCode& code) {
  const Builtin builtin =
      std::max(code.code(), static_cast<Builtin>(code.small_code()));
  if (builtin == Builtin::CUSTOM) {
    constexpr size_t kMostShown = 256;
    return absl::StrCat(
        flatbuffers::GetString(code.custom_name()).substr(0, kMostShown),
        " (custom)");
  }
  const std::string name = EnumNameBuiltin(builtin);
  return name.empty()
             ? absl::StrCat("built-in operator ", static_cast<int>(builtin))
             : name;
}

class Reader {
 public:
  explicit Reader(File& file) : file_(file), model_(file.model()) {}

  absl::StatusOr<Graph> Read() {
    const Signature* signature = ChooseSignature();
    const int64_t entry = signature != nullptr ? signature->subgraph() : 0;
    INLAY_ASSIGN_OR_RETURN(const Subgraph* source,
                           Item(model_.subgraphs(), entry, "subgraph"));
    if (CountOf(source->outputs()) == 0)
      return Invalid("the model has no outputs");
    Graph graph;
    Values inputs;
    for (TensorSpec& spec :
         Ports(*source, source->inputs(),
               signature != nullptr ? signature->inputs() : nullptr)) {
      inputs.push_back(graph.AddInput(std::move(spec)));
    }
    const std::vector<TensorSpec> specs =
        Ports(*source, source->outputs(),
              signature != nullptr ? signature->outputs() : nullptr);
    const Values outputs = Inline(entry, graph, inputs, 0);
    if (!unsupported_.empty())
      return Unsupported("unsupported operators: ",
                         absl::StrJoin(unsupported_, ", "));
    INLAY_RETURN_IF_ERROR(status_);
    for (size_t i = 0; i < specs.size(); ++i)
      graph.outputs.push_back({specs[i], outputs[i]});
    return graph;
  }

 private:
  const Signature* ChooseSignature() const {
    if (CountOf(model_.signatures()) == 0) return nullptr;
    for (const Signature* signature : *model_.signatures()) {
      if (flatbuffers::GetString(signature->key()) == "serving_default")
        return signature;
    }
    return model_.signatures()->Get(0);
  }

  static absl::StatusOr<TensorSpec> Port(
      const Subgraph& source, int64_t tensor,
      const std::map<int64_t, const Alias*>& aliases) {
    INLAY_ASSIGN_OR_RETURN(const TensorInfo* info,
                           Item(source.tensors(), tensor, "tensor"));
    TensorSpec spec{flatbuffers::GetString(
        aliases.contains(tensor) ? aliases.at(tensor)->name() : info->name())};
    INLAY_ASSIGN_OR_RETURN(const int64_t code, TypeCodeOf(*info));
    INLAY_ASSIGN_OR_RETURN(spec.type, TypeFromCode(code));
    spec.dims.emplace();
    for (const int64_t size :
         Listed(CountOf(info->open_shape()) > 0 ? info->open_shape()
                                                : info->shape())) {
      spec.dims->push_back({std::max(size, Dim::kAny)});
    }
    return spec;
  }

  std::vector<TensorSpec> Ports(const Subgraph& source,
                                const flatbuffers::Vector<int32_t>* tensors,
                                const Aliases* aliases) {
    std::map<int64_t, const Alias*> by_tensor;
    for (int64_t i = 0; i < CountOf(aliases); ++i)
      by_tensor[aliases->Get(i)->tensor()] = aliases->Get(i);
    std::vector<TensorSpec> specs;
    std::set<std::string> names;
    for (const int64_t tensor : Listed(tensors)) {
      const absl::StatusOr<TensorSpec> spec = Port(source, tensor, by_tensor);
      status_.Update(spec.status());
      if (spec.ok() && !names.insert(spec->name).second)
        status_.Update(
            Invalid("the name ", Quote(spec->name), " is used twice"));
      if (!status_.ok()) break;
      specs.push_back(*spec);
    }
    return specs;
  }

  void Stop(const absl::Status& why) {
    status_.Update(why);
    stopped_ = true;
  }

  // Returns whether reading may go on.
  bool Count(int64_t operands) {
    if ((operands_ += 1 + operands) > kMaxOperands)
      Stop(Invalid("the subgraphs expand past the limit of ", kMaxOperands,
                   " operands"));
    return !stopped_;
  }

  // Writes a subgraph's operators into `graph`, and returns its outputs. It
  // goes on after an error, to find every operator that is unsupported, but
  // not past a limit.
  Values Inline(int64_t index, Graph& graph, const Values& inputs, int depth) {
    const absl::StatusOr<const Subgraph*> found =
        Item(model_.subgraphs(), index, "subgraph");
    status_.Update(found.status());
    if (depth > kMaxDepth)
      Stop(Invalid("subgraphs nest past the limit of ", kMaxDepth));
    if (!found.ok() ||
        !Count(CountOf((*found)->inputs()) + CountOf((*found)->outputs())))
      return {};
    const Subgraph& source = **found;
    absl::Status error;
    Scope scope(file_, source, graph, error);
    if (CountOf(source.inputs()) != std::ssize(inputs))
      status_.Update(Invalid("subgraph ", index, " does not take ",
                             inputs.size(), " inputs"));
    for (int64_t i = 0;
         i < std::min(CountOf(source.inputs()), std::ssize(inputs)); ++i)
      scope.Define(source.inputs()->Get(i), inputs[i]);
    std::deque<Node> labels;
    for (int i = 0; i < CountOf(source.operators()); ++i) {
      const Operator& op = *source.operators()->Get(i);
      const absl::StatusOr<const OperatorCode*> code =
          Item(model_.codes(), op.code(), "operator code");
      status_.Update(code.status());
      if (!code.ok() || !Count(CountOf(op.inputs()) + CountOf(op.outputs())))
        break;
      const Node& label =
          labels.emplace_back(Node{.op = NameOf(**code), .position = i});
      Call call(scope, op, label);
      Write(call, depth);
      if (!error.ok())
        status_.Update(
            Annotate(std::exchange(error, absl::OkStatus()), label.Label()));
    }
    Values outputs;
    for (const int64_t tensor : Listed(source.outputs()))
      outputs.push_back(scope.Find(tensor));
    status_.Update(error);
    return outputs;
  }

  void Write(Call& call, int depth) {
    if (const Translation* translation = FindTranslation(call.name())) {
      if (call.output_count() == 0)
        return call.Fail(Invalid("it has no outputs"));
      return translation->write(call);
    }
    if (call.name() != "IF" && call.name() != "WHILE") {
      unsupported_.insert(call.name());
      return;
    }
    Values inputs(call.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = call.stored(i);
    if (inputs.empty() || call.output_count() == 0 ||
        std::ranges::count(inputs, kNoValue) != 0)
      return call.Fail(Invalid("an operand is missing"));
    Values outputs(call.output_count());
    for (size_t i = 0; i < outputs.size(); ++i)
      call.SetStored(outputs[i] = call.NewValue(), i);
    call.name() == "IF" ? WriteIf(call, inputs, outputs, depth + 1)
                        : WriteWhile(call, inputs, outputs, depth + 1);
  }

  static Values AddInputs(Graph& graph, size_t count) {
    Values inputs(count);
    for (ValueId& input : inputs) input = graph.AddInput({});
    return inputs;
  }

  static void AddOutputs(Graph& graph, const Values& outputs) {
    for (const ValueId output : outputs) graph.outputs.push_back({{}, output});
  }

  void WriteIf(Call& call, const Values& inputs, const Values& outputs,
               int depth) {
    const auto branch = [&](int64_t index) {
      const auto graph = std::make_shared<Graph>();
      AddOutputs(*graph, Inline(index, *graph,
                                AddInputs(*graph, inputs.size() - 1), depth));
      return graph;
    };
    const auto& options = call.options<If>();
    call.AddTo(outputs, "If", inputs,
               {{"then_branch", branch(options.then_graph())},
                {"else_branch", branch(options.else_graph())}})
        .captures = static_cast<int>(inputs.size()) - 1;
  }

  // The condition is found before the loop, and at the end of each turn.
  void WriteWhile(Call& call, Values inputs, const Values& outputs, int depth) {
    const auto& options = call.options<While>();
    const auto body = std::make_shared<Graph>();
    AddInputs(*body, 2);
    const Values next =
        Inline(options.body(), *body, AddInputs(*body, inputs.size()), depth);
    const Values again = Inline(options.condition(), *body, next, depth);
    const Values first =
        Inline(options.condition(), call.graph(), inputs, depth);
    if (first.size() != 1 || again.size() != 1)
      return call.Fail(Invalid("expected a condition with one output"));
    AddOutputs(*body, again);
    AddOutputs(*body, next);
    inputs.insert(inputs.begin(), {kNoValue, first[0]});
    call.AddTo(outputs, "Loop", inputs, {{"body", body}});
  }

  File& file_;
  const Model& model_;
  absl::Status status_;
  std::set<std::string> unsupported_;
  int64_t operands_ = 0;
  bool stopped_ = false;
};

}  // namespace
}  // namespace tflite

absl::StatusOr<Graph> ReadTflite(ModelSource& source) {
  INLAY_ASSIGN_OR_RETURN(
      tflite::File file,
      tflite::File::Read(source.path, source.size, source.charge));
  return tflite::Reader(file).Read();
}

}  // namespace inlay
