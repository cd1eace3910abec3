#include "engine/formats/onnx/reader.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <queue>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "engine/formats/onnx/onnx.pb.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// Before 7, broadcasting had other rules. Past the newest, any operator's
// meaning may have changed.
constexpr int kOldestOpset = 7;
constexpr int kNewestOpset = 29;

template <typename T>
const auto& TypedField(const onnx::TensorData& data) {
  if constexpr (std::is_same_v<T, float>) {
    return data.floats();
  } else if constexpr (std::is_same_v<T, double>) {
    return data.doubles();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return data.int64s();
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) >= 4) {
    return data.uint64s();
  } else {
    return data.int32s();
  }
}

template <typename T>
absl::StatusOr<Tensor> ReadTypedValues(const onnx::TensorData& data,
                                       const Shape& shape) {
  const auto& field = TypedField<T>(data);
  if (field.size() != ElementCount(shape)) {
    return Invalid("expected ", ElementCount(shape), " values for shape ",
                   ShapeString(shape), ", got ", field.size());
  }
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(TypeOf<T>(), shape));
  std::transform(field.begin(), field.end(), tensor.mutable_data<T>(),
                 [](auto value) {
                   if constexpr (std::is_arithmetic_v<T>) {
                     return static_cast<T>(value);
                   } else {
                     return std::bit_cast<T>(static_cast<uint16_t>(value));
                   }
                 });
  return tensor;
}

// Takes the raw bytes out of `data`, to spare a copy.
absl::StatusOr<Tensor> ReadTensor(onnx::TensorData& data) {
  INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(data.type()));
  if (data.location() != 0) {
    return Unsupported("weights in a separate file are not supported");
  }
  const Shape shape(data.dims().begin(), data.dims().end());
  INLAY_RETURN_IF_ERROR(CheckedByteSize(type, shape).status());
  if (!data.has_raw()) {
    return VisitType(
        type, [&]<typename T>(T) { return ReadTypedValues<T>(data, shape); });
  }
  const std::shared_ptr<std::string> raw(data.release_raw());
  if (type == DataType::kBool) {
    for (char& byte : *raw) byte = byte != 0 ? 1 : 0;
  }
  return Tensor::Wrap(type, shape, raw->data(), raw->size(), raw);
}

absl::StatusOr<Attribute> ReadAttribute(onnx::Attribute& attribute) {
  switch (attribute.kind()) {  // The codes of AttributeProto.AttributeType.
    case 1:
      return Attribute(attribute.real());
    case 2:
      return Attribute(attribute.integer());
    case 3:
      return Attribute(attribute.text());
    case 4: {
      INLAY_ASSIGN_OR_RETURN(Tensor tensor,
                             ReadTensor(*attribute.mutable_tensor()));
      return Attribute(std::move(tensor));
    }
    case 6:
      return Attribute(
          std::vector(attribute.reals().begin(), attribute.reals().end()));
    case 7:
      return Attribute(std::vector(attribute.integers().begin(),
                                   attribute.integers().end()));
    default:
      return Attribute();
  }
}

absl::StatusOr<TensorSpec> ReadSpec(const onnx::Port& port) {
  if (!port.type().has_tensor()) {
    return Unsupported("only tensors are supported");
  }
  const onnx::TensorType& tensor = port.type().tensor();
  TensorSpec spec{port.name()};
  INLAY_ASSIGN_OR_RETURN(spec.type, TypeFromCode(tensor.element()));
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

// The format asks for nodes in order, but graph editors often break that.
absl::Status SortNodes(Graph& graph) {
  std::vector<bool> produced(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) produced[output] = true;
    }
  }
  std::vector<std::vector<int>> readers(graph.values.size());
  std::vector<int> waiting(graph.nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || !produced[input]) continue;
      readers[input].push_back(node.position);
      ++waiting[node.position];
    }
    if (waiting[node.position] == 0) ready.push(node.position);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const ValueId output : sorted.back().outputs) {
      if (output == kNoValue) continue;
      for (const int reader : readers[output]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t i = 0; i < waiting.size(); ++i) {
    if (waiting[i] > 0)
      return Invalid(graph.nodes[i].Label(), " depends on a cycle");
  }
  graph.nodes = std::move(sorted);
  return absl::OkStatus();
}

class Reader {
 public:
  absl::StatusOr<Graph> Read(onnx::Model& model) {
    for (const onnx::OperatorSet& set : model.operator_sets()) {
      opsets_[DomainName(set.domain())] = set.version();
    }
    onnx::Graph& source = *model.mutable_graph();
    if (source.sparse_initializers_size() > 0) {
      return Unsupported("sparse initializers are not supported");
    }
    for (onnx::TensorData& data : *source.mutable_initializers()) {
      INLAY_RETURN_IF_ERROR(
          InContext(ReadInitializer(data), "initializer", data.name()));
    }
    for (const onnx::Port& port : source.inputs()) {
      INLAY_RETURN_IF_ERROR(InContext(ReadInput(port), "input", port.name()));
    }
    for (onnx::Node& node : *source.mutable_nodes()) {
      const absl::Status status = ReadNode(node);
      if (!status.ok()) return Annotate(status, graph_.nodes.back().Label());
    }
    for (Node& node : graph_.nodes) {
      for (const std::string& name : source.nodes(node.position).inputs()) {
        const absl::StatusOr<ValueId> value =
            name.empty() ? kNoValue : Find(name);
        if (!value.ok()) return Annotate(value.status(), node.Label());
        node.inputs.push_back(*value);
      }
    }
    for (const onnx::Port& port : source.outputs()) {
      INLAY_RETURN_IF_ERROR(InContext(ReadOutput(port), "output", port.name()));
    }
    INLAY_RETURN_IF_ERROR(SortNodes(graph_));
    return std::move(graph_);
  }

 private:
  static absl::Status InContext(const absl::Status& status, const char* kind,
                                const std::string& name) {
    if (status.ok()) return status;
    return Annotate(status, absl::StrCat(kind, " \"", name, "\""));
  }

  absl::Status Define(ValueId value) {
    const std::string& name = graph_.values[value].name;
    if (ids_.emplace(name, value).second) return absl::OkStatus();
    return Invalid("the name \"", name, "\" is defined twice");
  }

  absl::StatusOr<ValueId> Find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) return Invalid("nothing defines \"", name, "\"");
    return found->second;
  }

  absl::Status ReadInitializer(onnx::TensorData& data) {
    INLAY_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(data));
    return Define(graph_.AddConstant(std::move(tensor), data.name()));
  }

  absl::Status ReadInput(const onnx::Port& port) {
    // Older exporters list every initializer as an input too.
    const auto found = ids_.find(port.name());
    if (found != ids_.end() && graph_.constant(found->second) != nullptr) {
      return absl::OkStatus();
    }
    INLAY_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(port));
    return Define(graph_.AddInput(std::move(spec)));
  }

  absl::Status ReadOutput(const onnx::Port& port) {
    if (!output_names_.insert(port.name()).second) {
      return Invalid("it is listed twice");
    }
    INLAY_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(port));
    INLAY_ASSIGN_OR_RETURN(const ValueId value, Find(port.name()));
    graph_.outputs.push_back({std::move(spec), value});
    return absl::OkStatus();
  }

  // Adds the node, all but its inputs, which later nodes may define.
  absl::Status ReadNode(onnx::Node& source) {
    const std::string domain = DomainName(source.domain());
    graph_.nodes.push_back(
        {.op = domain.empty() ? source.op() : domain + "." + source.op(),
         .name = source.name(),
         .position = static_cast<int>(graph_.nodes.size())});
    Node& node = graph_.nodes.back();

    if (absl::StartsWith(node.op, "inlay.")) {
      return Unsupported("the domain \"inlay\" is the engine's own");
    }

    const auto opset = opsets_.find(domain);
    if (domain.empty() && opset == opsets_.end()) {
      return Invalid("the file names no operator set; it may be truncated");
    }
    const int64_t version = opset != opsets_.end() ? opset->second : 1;
    if (domain.empty() && (version < kOldestOpset || version > kNewestOpset)) {
      return Unsupported("opset ", version, " is not supported; expected ",
                         kOldestOpset, " to ", kNewestOpset);
    }
    node.opset = static_cast<int>(std::clamp<int64_t>(version, 0, INT_MAX));

    for (const std::string& name : source.outputs()) {
      node.outputs.push_back(name.empty() ? kNoValue : graph_.AddValue(name));
      if (!name.empty()) INLAY_RETURN_IF_ERROR(Define(node.outputs.back()));
    }
    for (onnx::Attribute& attribute : *source.mutable_attributes()) {
      INLAY_ASSIGN_OR_RETURN(node.attributes[attribute.name()],
                             ReadAttribute(attribute));
    }
    return absl::OkStatus();
  }

  Graph graph_;
  absl::flat_hash_map<std::string, ValueId> ids_;
  absl::flat_hash_map<std::string, int64_t> opsets_;
  absl::flat_hash_set<std::string> output_names_;
};

// Says why a file that does not parse is not a model.
absl::Status Diagnose(std::ifstream& file) {
  std::string start(32, '\0');
  file.clear();
  file.seekg(0).read(start.data(), std::ssize(start));
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return Invalid(
        "this is a Git LFS pointer, not the model; run `git lfs pull`");
  }
  return Invalid("not an ONNX model, or truncated");
}

}  // namespace

absl::StatusOr<Graph> ReadOnnx(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(error.message());
  if (size == 0) return Invalid("the file is empty");
  if (size > INT_MAX) return Invalid("the file is over ONNX's limit of 2 GiB");
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::PermissionDeniedError(std::generic_category().message(errno));
  }
  onnx::Model model;
  if (!model.ParseFromIstream(&file) || !model.has_graph())
    return Diagnose(file);
  if (model.graph().outputs().empty())
    return Invalid("the model has no outputs");
  return Reader().Read(model);
}

}  // namespace inlay
