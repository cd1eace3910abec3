// Operators that look each element up among keys. Each becomes a Lookup, whose
// keys are sorted only once any strings among them have become integers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "engine/ops/ml/common.h"
#include "engine/ops/registry.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// Equal for equal numbers, and for all NaNs.
int64_t KeyOfReal(double value) {
  if (std::isnan(value)) return -1;
  return value == 0 ? 0 : std::bit_cast<int64_t>(value);
}

// Gives each element's index among the keys, or their number if it is none of
// them. Of equal keys the last counts.
absl::Status ExpandLookup(const Node& node, Graph& graph) {
  const Tensor keys = *graph.constant(node.inputs[1]);
  std::map<int64_t, int64_t> places;
  VisitType(keys.type(), [&]<typename T>(T) {
    for (int64_t i = 0; i < keys.size(); ++i) {
      const T key = keys.data<T>()[i];
      if constexpr (std::is_integral_v<T>) {
        places[static_cast<int64_t>(key)] = i;
      } else {
        places[KeyOfReal(
            static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(
                key))] = i;
      }
    }
  });
  std::vector<int64_t> sorted;
  std::vector<int64_t> indices;
  for (const auto& [key, place] : places) {
    sorted.push_back(key);
    indices.push_back(place);
  }
  indices.push_back(keys.size());
  Expansion nodes(graph, node);
  const ValueId x = nodes.Add("CastLike", {node.inputs[0], node.inputs[1]});
  nodes.AddTo(node.outputs, "inlay.Search",
              {x, nodes.List(sorted), nodes.List(indices)}, node.attributes);
  return absl::OkStatus();
}

absl::Status Search(Op& op) {
  const bool is_real = IsFloat(op.input(0).type);
  const Value x =
      op.Cast(op.input(0), is_real ? DataType::kFloat64 : DataType::kInt64);
  const auto run = [is_real, count = x.size(), keys = op.input(1).size(),
                    is_required =
                        op.Int("required") != 0](const Buffers& buffers) {
    const auto* sorted = buffers.in<int64_t>(1);
    constexpr int64_t kCost = 20;
    return buffers.InOrder(count, kCost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t key = is_real ? KeyOfReal(buffers.in<double>(0)[i])
                                    : buffers.in<int64_t>(0)[i];
        int64_t place = std::lower_bound(sorted, sorted + keys, key) - sorted;
        if (place < keys && sorted[place] != key) place = keys;
        if (place == keys && is_required)
          return Invalid(
              "element ", i,
              " is none of the categories that the model was trained on");
        buffers.out<int64_t>()[i] = buffers.in<int64_t>(2)[place];
      }
      return absl::OkStatus();
    });
  };
  return op.SetOutput(op.Call({.name = "search", .run = run, .is_steady = true},
                              {x, op.input(1), op.input(2)}, DataType::kInt64,
                              x.shape));
}

// What a key that is not found gives, as one element of `type`.
absl::StatusOr<Tensor> DefaultOf(const Node& node, DataType type) {
  if (const auto* given = node.Find<Tensor>("default_tensor")) {
    if (given->type() != type || given->size() != 1)
      return Invalid("expected default_tensor to be one ", TypeName(type));
    return given->Reshaped({1});
  }
  if (type == DataType::kString)
    return Tensor::OfStrings(
        {1}, {node.Get<std::string>("default_string", "_Unused")});
  if (IsFloat(type))
    return Tensor::Of<float>({1}, {node.Get("default_float", -0.0F)});
  return Tensor::Of<int64_t>({1}, {node.Get<int64_t>("default_int64", -1)});
}

absl::StatusOr<ValueId> Translate(Expansion& nodes, const Node& node,
                                  const Tensor& keys, const Tensor& values) {
  INLAY_RETURN_IF_ERROR(ExpectCount("its values", values.size(), keys.size()));
  INLAY_ASSIGN_OR_RETURN(const Tensor fallback, DefaultOf(node, values.type()));
  const ValueId known = nodes.Constant(values);
  ValueId last = nodes.Constant(fallback);
  if (fallback.type() != values.type())
    last = nodes.Add("CastLike", {last, known});
  return nodes.Add(
      "Gather",
      {nodes.Add("Concat", {known, last}, {{"axis", int64_t{0}}}),
       nodes.Add("inlay.Lookup", {node.inputs[0], nodes.Constant(keys)})});
}

Tensor Counting(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::Of<int64_t>({count}, numbers);
}

// From strings to integers or back, whichever its input calls for.
absl::Status TranslateEitherWay(const Node& node, Graph& graph,
                                const Tensor& strings, const Tensor& integers) {
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const ValueId to_integers,
                         Translate(nodes, node, strings, integers));
  INLAY_ASSIGN_OR_RETURN(const ValueId to_strings,
                         Translate(nodes, node, integers, strings));
  nodes.AddTo(node.outputs, "inlay.IfStrings",
              {node.inputs[0], to_integers, to_strings});
  return absl::OkStatus();
}

absl::Status ExpandCategoryMapper(const Node& node, Graph& graph) {
  INLAY_ASSIGN_OR_RETURN(const Tensor strings, OneOf(node, {"cats_strings"}));
  INLAY_ASSIGN_OR_RETURN(const Tensor integers, OneOf(node, {"cats_int64s"}));
  return TranslateEitherWay(node, graph, strings, integers);
}

absl::Status ExpandLabelEncoder(const Node& node, Graph& graph) {
  if (const auto classes = OneOf(node, {"classes_strings"}); classes.ok())
    return TranslateEitherWay(node, graph, *classes, Counting(classes->size()));
  INLAY_ASSIGN_OR_RETURN(const Tensor keys,
                         OneOf(node, {"keys_floats", "keys_int64s",
                                      "keys_strings", "keys_tensor"}));
  INLAY_ASSIGN_OR_RETURN(const Tensor values,
                         OneOf(node, {"values_floats", "values_int64s",
                                      "values_strings", "values_tensor"}));
  Expansion nodes(graph, node);
  INLAY_ASSIGN_OR_RETURN(const ValueId result,
                         Translate(nodes, node, keys, values));
  nodes.AddTo(node.outputs, "Identity", {result});
  return absl::OkStatus();
}

absl::Status ExpandOneHotEncoder(const Node& node, Graph& graph) {
  INLAY_ASSIGN_OR_RETURN(const Tensor keys,
                         OneOf(node, {"cats_int64s", "cats_strings"}));
  Expansion nodes(graph, node);
  const ValueId index =
      nodes.Add("inlay.Lookup", {node.inputs[0], nodes.Constant(keys)},
                {{"required", int64_t{node.Get<int64_t>("zeros", 1) == 0}}});
  const ValueId is_hot =
      nodes.Add("Equal", {nodes.Add("Unsqueeze", {index, nodes.List({-1})}),
                          nodes.Constant(Counting(keys.size()))});
  nodes.AddTo(node.outputs, "Cast", {is_hot}, {{"to", kFloat32Code}});
  return absl::OkStatus();
}

constexpr OpDef kEncoderOps[] = {
    {.name = "ai.onnx.ml.CategoryMapper",
     .inputs = "x",
     .attributes = "cats_int64s:ints cats_strings:strings default_int64:int "
                   "default_string:string",
     .expand = ExpandCategoryMapper},
    {.name = "ai.onnx.ml.LabelEncoder",
     .inputs = "x",
     .attributes =
         "classes_strings:strings default_float:float default_int64:int "
         "default_string:string default_tensor:tensor "
         "keys_floats:floats keys_int64s:ints keys_strings:strings "
         "keys_tensor:tensor "
         "values_floats:floats values_int64s:ints values_strings:strings "
         "values_tensor:tensor",
     .expand = ExpandLabelEncoder},
    {.name = "ai.onnx.ml.OneHotEncoder",
     .inputs = "x",
     .attributes = "cats_int64s:ints cats_strings:strings zeros:int",
     .expand = ExpandOneHotEncoder},
    // Its second input if its first has strings, or else its third.
    // EncodeStrings makes it an Identity.
    {"inlay.IfStrings", "xxx", ""},
    {.name = "inlay.Lookup",
     .inputs = "xx",
     .attributes = "required:int",
     .expand = ExpandLookup,
     .expands_late = true},
    {"inlay.Search", "xxx", "required:int", Search},
};

}  // namespace

absl::Span<const OpDef> EncoderOps() { return kEncoderOps; }

}  // namespace inlay
