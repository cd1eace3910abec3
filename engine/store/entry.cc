#include "engine/store/entry.h"

#include <map>
#include <memory>

#include "engine/store/tables.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

template <typename T>
using Owned = std::unique_ptr<T>;

int64_t PaddingAfter(int64_t bytes) { return -bytes & (kAlignment - 1); }

// The index of one of an attribute's kinds.
template <typename T>
const uint8_t kKind = Attribute(std::in_place_type<T>).index();

class Writer {
 public:
  absl::Status Write(const Folder& folder, const std::string& name,
                     const Compiled& compiled) && {
    stored::ModelT model;
    model.graph = Put(compiled.graph);
    for (const WeightStore::Weight& weight : compiled.weights)
      model.weights.push_back(Put(weight));
    model.ids = compiled.ids;
    const std::string tables = BytesOf(model);
    pieces_.insert(pieces_.begin(),
                   {tables, Zeros(PaddingAfter(std::ssize(tables)))});
    return folder.Write(name, pieces_);
  }

 private:
  static std::string_view Zeros(int64_t count) {
    static constexpr char kZeros[kAlignment] = {};
    return {kZeros, static_cast<size_t>(count)};
  }

  static Owned<stored::ArrayT> Hollow(DataType type, const Shape& shape) {
    auto array = std::make_unique<stored::ArrayT>();
    array->type = static_cast<uint8_t>(type);
    array->shape.assign(shape.begin(), shape.end());
    array->bytes = ElementCount(shape) * SizeOf(type);
    return array;
  }

  Owned<stored::ArrayT> Put(const Tensor& tensor) {
    auto array = Hollow(tensor.type(), tensor.shape());
    if (tensor.data() == nullptr) return array;
    const int64_t bytes = array->bytes = tensor.byte_size();
    const auto [place, added] =
        offsets_.emplace(std::pair(tensor.data(), bytes), end_);
    array->offset = place->second;
    if (added) {
      pieces_.emplace_back(tensor.data<char>(), bytes);
      pieces_.push_back(Zeros(PaddingAfter(bytes)));
      end_ += bytes + PaddingAfter(bytes);
    }
    return array;
  }

  Owned<stored::WeightT> Put(const WeightStore::Weight& weight) {
    auto to = std::make_unique<stored::WeightT>();
    to->source =
        weight.source ? Put(*weight.source) : Hollow(weight.type, weight.shape);
    to->has_source = weight.source.has_value();
    to->source_in_use = weight.source_in_use;
    to->has_one_product = weight.has_one_product;
    for (const auto& [layout, data] : weight.packings) {
      stored::PackingT& packing =
          *to->packings.emplace_back(std::make_unique<stored::PackingT>());
      packing.offset = layout.view.offset();
      for (const auto [extent, stride] : layout.view.axes()) {
        packing.extents.push_back(extent);
        packing.strides.push_back(stride);
      }
      packing.depth = layout.depth;
      packing.columns = layout.columns;
      packing.winograd = layout.winograd;
      if (layout.kernel != nullptr) packing.kernel = layout.kernel->Name();
      packing.data = Put(data);
    }
    return to;
  }

  void Set(stored::AttributeT& /*to*/, std::monostate /*nothing*/) {}
  void Set(stored::AttributeT& to, const Tensor& tensor) {
    to.array = Put(tensor);
  }
  void Set(stored::AttributeT& to, const Subgraph& graph) {
    to.graph = Put(*graph);
  }
  static void Set(stored::AttributeT& to, const std::vector<int64_t>& list) {
    to.ints = list;
  }
  static void Set(stored::AttributeT& to, const std::vector<float>& list) {
    to.floats = list;
  }
  static void Set(stored::AttributeT& to,
                  const std::vector<std::string>& list) {
    to.strings = list;
  }
  template <typename T>
  static void Set(stored::AttributeT& to, const T& one) {
    Set(to, std::vector<T>{one});
  }

  Owned<stored::NodeT> Put(const Node& node) {
    auto to = std::make_unique<stored::NodeT>();
    to->op = node.op;
    to->opset = node.opset;
    to->inputs = node.inputs;
    to->outputs = node.outputs;
    for (const auto& [name, value] : node.attributes) {
      stored::AttributeT& attribute =
          *to->attributes.emplace_back(std::make_unique<stored::AttributeT>());
      attribute.name = name;
      attribute.kind = value.index();
      std::visit([&, this](const auto& held) { this->Set(attribute, held); },
                 value);
    }
    to->name = node.name;
    to->position = node.position;
    to->written_as = node.written_as;
    to->captures = node.captures;
    return to;
  }

  static Owned<stored::ValueInfoT> Put(const Graph::ValueInfo& info) {
    auto to = std::make_unique<stored::ValueInfoT>();
    to->name = info.spec.name;
    to->type = static_cast<uint8_t>(info.spec.type);
    to->has_dims = info.spec.dims.has_value();
    for (const auto& [size, name] :
         info.spec.dims.value_or(std::vector<Dim>())) {
      stored::DimT& dim =
          *to->dims.emplace_back(std::make_unique<stored::DimT>());
      dim.size = size;
      dim.name = name;
    }
    to->labels = info.spec.labels;
    to->value = info.value;
    return to;
  }

  Owned<stored::GraphT> Put(const Graph& graph) {
    auto to = std::make_unique<stored::GraphT>();
    for (const auto& [name, constant] : graph.values) {
      stored::ValueT& value =
          *to->values.emplace_back(std::make_unique<stored::ValueT>());
      value.name = name;
      if (constant) value.constant = Put(*constant);
    }
    for (const Node& node : graph.nodes) to->nodes.push_back(Put(node));
    for (const Graph::ValueInfo& info : graph.inputs)
      to->inputs.push_back(Put(info));
    for (const Graph::ValueInfo& info : graph.outputs)
      to->outputs.push_back(Put(info));
    to->states = graph.states;
    for (const Tensor& tensor : graph.defaults)
      to->defaults.push_back(Put(tensor));
    to->strings = Put(graph.strings);
    return to;
  }

  std::vector<std::string_view> pieces_;
  std::map<std::pair<const std::byte*, int64_t>, int64_t> offsets_;
  int64_t end_ = 0;
};

// The file's hash has shown it to be what this build's Writer wrote.
class Reader {
 public:
  Reader(Mapping file, const char* arrays)
      : file_(std::move(file)), arrays_(arrays) {}

  Compiled Get(const stored::ModelT& model) const {
    Compiled compiled{.graph = Get(*model.graph), .ids = model.ids};
    for (const auto& weight : model.weights)
      compiled.weights.push_back(Get(*weight));
    return compiled;
  }

 private:
  Tensor Get(const stored::ArrayT& array) const {
    const auto type = static_cast<DataType>(array.type);
    const void* data = array.offset >= 0 ? arrays_ + array.offset : nullptr;
    return Tensor::Wrap(type, Shape(array.shape.begin(), array.shape.end()),
                        data, array.bytes, file_)
        .value();
  }

  // The target is part of an entry's key, so only an empty name finds none.
  static const GemmKernel* KernelNamed(const std::string& name) {
    for (const GemmKernel* kernel : GemmKernels()) {
      if (kernel->Name() == name) return kernel;
    }
    return nullptr;
  }

  WeightStore::Weight Get(const stored::WeightT& from) const {
    const Tensor source = Get(*from.source);
    WeightStore::Weight weight{
        source.type(), source.shape(),
        from.has_source ? std::optional(source) : std::nullopt,
        from.source_in_use};
    weight.has_one_product = from.has_one_product;
    for (const auto& packing : from.packings) {
      const PackedLayout layout{
          .view = View(packing->offset, packing->extents, packing->strides),
          .kernel = KernelNamed(packing->kernel),
          .depth = packing->depth,
          .columns = packing->columns,
          .winograd = packing->winograd};
      weight.packings.push_back({layout, Get(*packing->data)});
    }
    return weight;
  }

  Attribute Get(const stored::AttributeT& from) const {
    if (from.kind == kKind<int64_t>) return from.ints[0];
    if (from.kind == kKind<float>) return from.floats[0];
    if (from.kind == kKind<std::string>) return from.strings[0];
    if (from.kind == kKind<Tensor>) return Get(*from.array);
    if (from.kind == kKind<std::vector<int64_t>>) return from.ints;
    if (from.kind == kKind<std::vector<float>>) return from.floats;
    if (from.kind == kKind<std::vector<std::string>>) return from.strings;
    if (from.kind == kKind<Subgraph>)
      return std::make_shared<Graph>(Get(*from.graph));
    static_assert(std::variant_size_v<Attribute> == 9,
                  "a new kind needs a line here");
    return {};
  }

  Node Get(const stored::NodeT& from) const {
    Node node{from.op,   from.opset,    from.inputs,     from.outputs, {},
              from.name, from.position, from.written_as, from.captures};
    for (const auto& attribute : from.attributes)
      node.attributes[attribute->name] = Get(*attribute);
    return node;
  }

  static Graph::ValueInfo Get(const stored::ValueInfoT& from) {
    std::vector<Dim> dims;
    dims.reserve(from.dims.size());
    for (const auto& dim : from.dims) dims.push_back({dim->size, dim->name});
    return {{from.name, static_cast<DataType>(from.type),
             from.has_dims ? std::optional(dims) : std::nullopt, from.labels},
            from.value};
  }

  Graph Get(const stored::GraphT& from) const {
    Graph graph;
    for (const auto& value : from.values) {
      graph.values.push_back(
          {value->name, value->constant ? std::optional(Get(*value->constant))
                                        : std::nullopt});
    }
    for (const auto& node : from.nodes) graph.nodes.push_back(Get(*node));
    for (const auto& info : from.inputs) graph.inputs.push_back(Get(*info));
    for (const auto& info : from.outputs) graph.outputs.push_back(Get(*info));
    graph.states = from.states;
    for (const auto& array : from.defaults)
      graph.defaults.push_back(Get(*array));
    graph.strings = Get(*from.strings);
    return graph;
  }

  const Mapping file_;
  const char* arrays_;
};

}  // namespace

absl::Status WriteEntry(const Folder& folder, const std::string& name,
                        const Compiled& compiled) {
  return Writer().Write(folder, name, compiled);
}

absl::StatusOr<Compiled> ReadEntry(const Folder& folder,
                                   const std::string& name) {
  INLAY_ASSIGN_OR_RETURN(const Mapping file, folder.Read(name));
  std::string_view rest = *file;
  INLAY_ASSIGN_OR_RETURN(const auto model, Take<stored::ModelT>(rest));
  return Reader(file, rest.data() + PaddingAfter(rest.data() - file->data()))
      .Get(model);
}

}  // namespace inlay
