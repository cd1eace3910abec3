#include "engine/formats/onnx/graph_reader.h"

#include <algorithm>
#include <climits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "engine/formats/onnx/classes.h"
#include "engine/formats/onnx/nibbles.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;
using Opsets = absl::flat_hash_map<std::string, int64_t>;
using Bindings = std::map<std::string, onnx::Attribute*>;

// Past the newest, any operator's meaning may have changed.
constexpr int kNewestOpset = 29;

// The oldest opset in which an operator is read. Before 7 these had other
// meanings. The rest differed only by attributes and inputs that are refused.
int OldestOpset(std::string_view op) {
  constexpr std::string_view kChanged[] = {
      "BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN"};
  if (op == "Selu") return 6;  // Its defaults had fewer digits.
  return std::ranges::count(kChanged, op) != 0 ? 7 : 1;
}

// Real models nest a quarter as deep.
constexpr int kMaxSubgraphDepth = 32;
constexpr int kMaxCallDepth = 64;
// A few small functions that call each other can stand for any number of nodes.
// A node counts once more for each KiB that it takes in the file.
constexpr int64_t kMaxInlinedNodes = 1'000'000;
constexpr int64_t kBytesPerNode = 1024;

// The codes of AttributeProto.AttributeType.
enum Kind : uint8_t {
  kReal = 1,
  kInteger,
  kText,
  kTensor,
  kGraph,
  kReals,
  kIntegers,
  kTexts,
  kSparseTensor = 11
};

absl::StatusOr<TensorSpec> ReadSpec(const onnx::ValueInfo& info) {
  // An output that was added to see an inner layer often has no type.
  if (!info.has_type()) return TensorSpec{info.name(), DataType::kFloat32};
  if (!info.type().has_tensor()) {
    return Unsupported("only tensors are supported");
  }
  const onnx::TensorType& tensor = info.type().tensor();
  TensorSpec spec{info.name()};
  INLAY_ASSIGN_OR_RETURN(spec.type, tensor.element() == kStringCode
                                        ? DataType::kString
                                        : TypeFromCode(tensor.element()));
  if (!tensor.has_shape()) return spec;
  spec.dims.emplace();
  for (const onnx::Dims::Dim& dim : tensor.shape().dims()) {
    // Some exporters write -1 for an open axis.
    const bool fixed = dim.has_size() && dim.size() >= 0;
    spec.dims->push_back({fixed ? dim.size() : Dim::kAny, dim.name()});
  }
  return spec;
}

std::string DomainName(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Opsets WithOpsets(Opsets opsets, const Repeated<onnx::OperatorSet>& sets) {
  for (const onnx::OperatorSet& set : sets) {
    opsets[DomainName(set.domain())] = set.version();
  }
  return opsets;
}

absl::Status InContext(const absl::Status& status, const char* kind,
                       const std::string& name) {
  if (status.ok()) return status;
  return Annotate(status, absl::StrCat(kind, " ", Quote(name)));
}

// The names of one graph, or of one call of a function.
struct Scope {
  absl::Status Define(const std::string& name, ValueId value) {
    if (ids.emplace(name, value).second) return absl::OkStatus();
    return Invalid("the name ", Quote(name), " is defined twice");
  }

  absl::StatusOr<ValueId> Find(const std::string& name) {
    if (name.empty()) return kNoValue;
    if (const auto found = ids.find(name); found != ids.end()) {
      return found->second;
    }
    if (outer == nullptr) return Invalid("nothing defines ", Quote(name));
    INLAY_ASSIGN_OR_RETURN(const ValueId theirs, outer->Find(name));
    if (theirs == kNoValue) return kNoValue;
    const auto [capture, added] = captures.emplace(theirs, kNoValue);
    if (added) capture->second = graph.AddValue(name);
    return capture->second;
  }

  Graph& graph;
  const Opsets& opsets;
  const Bindings* bindings =
      nullptr;             // The attributes of the call that it is in.
  Scope* outer = nullptr;  // Around a subgraph.
  int subgraph_depth = 0;
  int call_depth = 0;
  absl::flat_hash_map<std::string, ValueId> ids;
  std::map<ValueId, ValueId> captures;  // From the outer graph's to this one's.
};

// Makes what any of a node's subgraphs captures an input of it, and of them
// all.
void PassCaptures(absl::Span<Scope> subgraphs, Node& node) {
  std::map<ValueId, ValueId> all;
  for (const Scope& scope : subgraphs) {
    all.insert(scope.captures.begin(), scope.captures.end());
  }
  for (const auto& [theirs, unused] : all) {
    node.inputs.push_back(theirs);
    ++node.captures;
    for (Scope& scope : subgraphs) {
      const auto ours = scope.captures.find(theirs);
      scope.graph.inputs.push_back({{},
                                    ours != scope.captures.end()
                                        ? ours->second
                                        : scope.graph.AddValue()});
    }
  }
}

// The attributes that have a value, by name. Those that begin with two
// underscores are tools' own notes, which ONNX's checker also skips.
Bindings Bind(const Scope& scope, Repeated<onnx::Attribute>& attributes) {
  Bindings bound;
  for (onnx::Attribute& attribute : attributes) {
    if (attribute.name().starts_with("__")) continue;
    if (attribute.reference().empty()) {
      bound[attribute.name()] = &attribute;
    } else if (scope.bindings != nullptr &&
               scope.bindings->contains(attribute.reference())) {
      bound[attribute.name()] = scope.bindings->at(attribute.reference());
    }
  }
  return bound;
}

absl::Status SetOperator(const Scope& scope, const onnx::Node& source,
                         Node& node) {
  if (absl::StartsWith(node.op, "inlay.")) {
    return Unsupported("the domain \"inlay\" is the engine's own");
  }
  const std::string domain = DomainName(source.domain());
  const auto opset = scope.opsets.find(domain);
  if (domain.empty() && scope.opsets.empty()) {
    return Invalid("the file names no operator set; it may be truncated");
  }
  // As in ONNX Runtime, a file that names only other domains has the newest.
  const int64_t version = opset != scope.opsets.end() ? opset->second
                          : domain.empty()            ? kNewestOpset
                                                      : 1;
  const int oldest = OldestOpset(node.op);
  if (domain.empty() && (version < oldest || version > kNewestOpset)) {
    return Unsupported("opset ", version, " is not supported; expected ",
                       oldest, " to ", kNewestOpset);
  }
  node.opset = static_cast<int>(std::clamp<int64_t>(version, 0, INT_MAX));
  return absl::OkStatus();
}

class Reader {
 public:
  Reader(onnx::Model& model, TensorReader& tensors) : tensors_(tensors) {
    for (onnx::Function& function : *model.mutable_functions()) {
      functions_[{DomainName(function.domain()), function.name(),
                  function.overload()}] = &function;
    }
  }

  absl::Status Read(Scope& scope, onnx::Graph& source) {
    for (onnx::TensorData& data : *source.mutable_initializers()) {
      INLAY_RETURN_IF_ERROR(
          DefineInitializer(scope, data.name(), tensors_.Read(data)));
    }
    for (onnx::SparseTensorData& data : *source.mutable_sparse_initializers()) {
      absl::StatusOr<Tensor> tensor = tensors_.Read(data);
      INLAY_RETURN_IF_ERROR(
          DefineInitializer(scope, data.values().name(), std::move(tensor)));
    }
    for (const onnx::ValueInfo& info : source.inputs()) {
      INLAY_RETURN_IF_ERROR(
          InContext(ReadInput(scope, info), "input", info.name()));
    }
    INLAY_RETURN_IF_ERROR(ReadNodes(scope, *source.mutable_nodes()));
    absl::flat_hash_set<std::string> names;
    for (const onnx::ValueInfo& info : source.outputs()) {
      // A model's outputs go by name, and a subgraph's by position.
      if (!names.insert(info.name()).second && scope.outer == nullptr) continue;
      INLAY_RETURN_IF_ERROR(
          InContext(ReadOutput(scope, info), "output", info.name()));
    }
    // The format asks for nodes in order, but graph editors often break that.
    return SortNodes(scope.graph);
  }

  // Why some types could not be read, with the first place for each reason.
  std::vector<std::string> Unread(
      const absl::flat_hash_set<std::string>& mended_outputs) const {
    std::vector<std::string> reasons;
    absl::flat_hash_set<std::string> seen;
    for (const auto& [error, kind, name] : unread_) {
      if (kind == std::string_view("output") && mended_outputs.contains(name))
        continue;
      if (seen.emplace(error.message()).second)
        reasons.emplace_back(InContext(error, kind, name).message());
    }
    return reasons;
  }

 private:
  // Reading goes on past a type that is unsupported, to find all else that is.
  template <typename T>
  absl::StatusOr<T> OrLater(absl::StatusOr<T> read, const char* kind,
                            const std::string& name, T stand_in = {}) {
    if (!absl::IsUnimplemented(read.status())) return read;
    unread_.emplace_back(read.status(), kind, name);
    return stand_in;
  }

  // Of several with one name the last stands, as in ONNX Runtime.
  absl::Status DefineInitializer(Scope& scope, const std::string& name,
                                 absl::StatusOr<Tensor> tensor) {
    tensor = OrLater(std::move(tensor), "initializer", name);
    INLAY_RETURN_IF_ERROR(InContext(tensor.status(), "initializer", name));
    scope.ids[name] = scope.graph.AddConstant(*std::move(tensor), name);
    return absl::OkStatus();
  }

  // A subgraph's inputs and outputs may be of any kind, and need not say which.
  absl::StatusOr<TensorSpec> ReadValueInfo(const Scope& scope, const char* kind,
                                           const onnx::ValueInfo& info) {
    absl::StatusOr<TensorSpec> spec = ReadSpec(info);
    if (scope.outer == nullptr)
      return OrLater(spec, kind, info.name(), {info.name()});
    return spec.value_or(TensorSpec{info.name()});
  }

  absl::Status ReadInput(Scope& scope, const onnx::ValueInfo& info) {
    // Older exporters list every initializer as an input too.
    const auto found = scope.ids.find(info.name());
    if (found != scope.ids.end() &&
        scope.graph.constant(found->second) != nullptr) {
      return absl::OkStatus();
    }
    INLAY_ASSIGN_OR_RETURN(TensorSpec spec,
                           ReadValueInfo(scope, "input", info));
    return scope.Define(info.name(), scope.graph.AddInput(std::move(spec)));
  }

  absl::Status ReadOutput(Scope& scope, const onnx::ValueInfo& info) {
    INLAY_ASSIGN_OR_RETURN(TensorSpec spec,
                           ReadValueInfo(scope, "output", info));
    INLAY_ASSIGN_OR_RETURN(const ValueId value, scope.Find(info.name()));
    if (value == kNoValue) return Invalid("it has no value");
    scope.graph.outputs.push_back({std::move(spec), value});
    return absl::OkStatus();
  }

  // All outputs come first, since an input may be a later node's.
  absl::Status ReadNodes(Scope& scope, Repeated<onnx::Node>& sources) {
    std::vector<Node> nodes;
    for (const onnx::Node& source : sources) {
      const std::string domain = DomainName(source.domain());
      Node node{.op = domain.empty() ? source.op() : domain + "." + source.op(),
                .name = source.name(),
                .position = static_cast<int>(nodes.size())};
      for (const std::string& name : source.outputs()) {
        node.outputs.push_back(name.empty() ? kNoValue
                                            : scope.graph.AddValue(name));
        if (name.empty()) continue;
        const absl::Status status = scope.Define(name, node.outputs.back());
        if (!status.ok()) return Annotate(status, node.Label());
      }
      nodes.push_back(std::move(node));
    }
    for (Node& node : nodes) {
      const std::string label = node.Label();
      const absl::Status status = ReadNode(scope, sources[node.position], node);
      if (status.ok()) continue;
      // A chain of labels would bury the cause.
      return std::exchange(labelled_, true) ? status : Annotate(status, label);
    }
    return absl::OkStatus();
  }

  // Completes `node`, and moves it into the graph.
  absl::Status ReadNode(Scope& scope, onnx::Node& source, Node& node) {
    for (const std::string& name : source.inputs()) {
      INLAY_ASSIGN_OR_RETURN(node.inputs.emplace_back(), scope.Find(name));
    }
    // An empty name may stand for a last input that only later versions have.
    while (!node.inputs.empty() && node.inputs.back() == kNoValue)
      node.inputs.pop_back();
    Bindings attributes = Bind(scope, *source.mutable_attributes());
    if (scope.call_depth > 0) INLAY_RETURN_IF_ERROR(Count(source, attributes));
    if (onnx::Function* function = Callee(source)) {
      return Inline(scope, node, std::move(attributes), *function);
    }

    INLAY_RETURN_IF_ERROR(SetOperator(scope, source, node));
    std::vector<Scope> subgraphs;
    for (const auto& [name, attribute] : attributes) {
      if (attribute->kind() != kGraph) {
        INLAY_ASSIGN_OR_RETURN(node.attributes[name],
                               OrLater<Attribute>(ReadValue(*attribute),
                                                  "attribute", name, Tensor()));
        continue;
      }
      if (scope.subgraph_depth == kMaxSubgraphDepth) {
        return Invalid("subgraphs nest past the limit of ", kMaxSubgraphDepth);
      }
      const auto graph = std::make_shared<Graph>();
      node.attributes[name] = graph;
      subgraphs.push_back({*graph, scope.opsets, scope.bindings, &scope,
                           scope.subgraph_depth + 1, scope.call_depth});
      INLAY_RETURN_IF_ERROR(
          Read(subgraphs.back(), *attribute->mutable_graph()));
    }
    PassCaptures(absl::MakeSpan(subgraphs), node);
    scope.graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  // Null if the node is an operator's.
  onnx::Function* Callee(const onnx::Node& source) const {
    const auto found = functions_.find(
        {DomainName(source.domain()), source.op(), source.overload()});
    return found != functions_.end() ? found->second : nullptr;
  }

  // How many nodes `sources` expand to, up to just past the limit. It visits
  // each function once, and leaves recursion for Inline to report.
  int64_t ExpandedSize(const Repeated<onnx::Node>& sources, int call_depth) {
    if (call_depth > kMaxCallDepth) return 0;
    if (const auto [known, added] = sizes_.emplace(&sources, 0); !added) {
      return known->second;
    }
    int64_t size = sources.size();
    for (const onnx::Node& source : sources) {
      if (const onnx::Function* function = Callee(source)) {
        size += ExpandedSize(function->nodes(), call_depth + 1);
      }
      for (const onnx::Attribute& attribute : source.attributes()) {
        if (attribute.kind() != kGraph) continue;
        size += ExpandedSize(attribute.graph().nodes(), call_depth);
      }
    }
    return sizes_[&sources] = std::min(size, kMaxInlinedNodes + 1);
  }

  absl::Status RequireRoomFor(int64_t nodes) const {
    if (inlined_ + nodes <= kMaxInlinedNodes) return absl::OkStatus();
    return Invalid("the functions expand past the limit of ", kMaxInlinedNodes,
                   " nodes");
  }

  absl::Status Count(const onnx::Node& source, const Bindings& attributes) {
    size_t bytes = source.ByteSizeLong();
    for (const auto& [name, attribute] : attributes) {
      bytes += attribute->ByteSizeLong();
    }
    const int64_t nodes = 1 + static_cast<int64_t>(bytes) / kBytesPerNode;
    INLAY_RETURN_IF_ERROR(RequireRoomFor(nodes));
    inlined_ += nodes;
    return absl::OkStatus();
  }

  absl::Status Inline(const Scope& caller, const Node& call, Bindings bindings,
                      onnx::Function& function) {
    if (caller.call_depth == kMaxCallDepth) {
      return Invalid("functions call themselves, or nest past the limit of ",
                     kMaxCallDepth);
    }
    INLAY_RETURN_IF_ERROR(
        RequireRoomFor(ExpandedSize(function.nodes(), caller.call_depth + 1)));
    if (std::ssize(call.inputs) > function.inputs_size() ||
        std::ssize(call.outputs) > function.outputs_size()) {
      return Invalid("the function has only ", function.inputs_size(),
                     " inputs and ", function.outputs_size(), " outputs");
    }
    for (onnx::Attribute& fallback : *function.mutable_defaults()) {
      bindings.emplace(fallback.name(), &fallback);
    }
    for (const auto& [name, attribute] : bindings) {
      if (attribute->kind() != kGraph) continue;
      return Unsupported("a graph as a function's attribute is not supported");
    }
    const Opsets opsets = WithOpsets(caller.opsets, function.operator_sets());
    Scope scope{
        caller.graph,         opsets, &bindings, nullptr, caller.subgraph_depth,
        caller.call_depth + 1};
    for (int i = 0; i < function.inputs_size(); ++i) {
      INLAY_RETURN_IF_ERROR(scope.Define(function.inputs(i), call.input(i)));
    }
    INLAY_RETURN_IF_ERROR(ReadNodes(scope, *function.mutable_nodes()));
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      INLAY_ASSIGN_OR_RETURN(const ValueId result,
                             scope.Find(function.outputs(i)));
      scope.graph.nodes.push_back({.op = "Identity",
                                   .inputs = {result},
                                   .outputs = {call.outputs[i]},
                                   .name = call.name,
                                   .position = call.position,
                                   .written_as = call.op});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Attribute> ReadValue(onnx::Attribute& attribute) {
    const auto list = [](const auto& items) {
      return Attribute(std::vector(items.begin(), items.end()));
    };
    switch (attribute.kind()) {
      case kReal:
        return Attribute(attribute.real());
      case kInteger:
        return Attribute(attribute.integer());
      case kText:
        return Attribute(attribute.text());
      case kTensor:
        return tensors_.Read(*attribute.mutable_tensor());
      case kSparseTensor:
        return tensors_.Read(*attribute.mutable_sparse_tensor());
      case kReals:
        return list(attribute.reals());
      case kIntegers:
        return list(attribute.integers());
      case kTexts:
        return list(attribute.texts());
      default:
        return Attribute();
    }
  }

  TensorReader& tensors_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, onnx::Function*>
      functions_;
  absl::flat_hash_map<const Repeated<onnx::Node>*, int64_t> sizes_;
  std::vector<std::tuple<absl::Status, const char*, std::string>> unread_;
  int64_t inlined_ = 0;
  bool labelled_ = false;  // Whether the error names its node yet.
};

// Makes an input of each such constant.
absl::Status AddInputsWithDefaults(const onnx::Graph& source,
                                   absl::Span<const std::string> given_inputs,
                                   const Scope& scope) {
  Graph& graph = scope.graph;
  for (const onnx::ValueInfo& info : source.inputs()) {
    if (std::ranges::count(given_inputs, info.name()) == 0) continue;
    const ValueId value = scope.ids.at(info.name());
    std::optional<Tensor>& constant = graph.values[value].constant;
    if (!constant) continue;
    INLAY_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(info));
    graph.inputs.push_back({std::move(spec), value});
    graph.defaults.push_back(*constant);
    constant.reset();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> ReadGraph(onnx::Model& model, TensorReader& tensors,
                                absl::Span<const std::string> given_inputs) {
  Graph graph;
  const Opsets opsets = WithOpsets({}, model.operator_sets());
  Scope scope{graph, opsets};
  Reader reader(model, tensors);
  INLAY_RETURN_IF_ERROR(reader.Read(scope, *model.mutable_graph()));
  INLAY_RETURN_IF_ERROR(
      AddInputsWithDefaults(model.graph(), given_inputs, scope));
  INLAY_RETURN_IF_ERROR(CheckNibbleUses(graph, tensors.widened()));
  graph.unread = reader.Unread(LabelClasses(graph));
  return graph;
}

}  // namespace inlay
