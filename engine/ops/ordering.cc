// Operators that compare the elements along an axis.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/graph/expansion.h"
#include "engine/lower/any_type.h"
#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

// A total order, in which NaN is the greatest.
template <typename T>
bool Precedes(T a, T b) {
  return a < b || (scalar::IsNan(b) && !scalar::IsNan(a));
}

// The axis is kept, with a length of 1.
Value ArgExtreme(Op& op, const Value& x, int axis, bool largest) {
  const Lanes lanes(x.shape, axis);
  if (lanes.length == 0) op.Fail(Invalid("axis ", axis, " is empty"));
  const bool last = op.Int("select_last_index") != 0;
  const auto make = [&]<typename T>(T) {
    return [=](const Buffers& io) {
      io.ForEach(lanes.count(), lanes.length, [&](int64_t lane) {
        const T* values = io.in<T>(0) + lanes.Start(lane, lanes.length);
        int64_t best = 0;
        T b = values[0];
        for (int64_t i = 1; i < lanes.length; ++i) {
          const T a = values[i * lanes.inner];
          if ((largest ? a > b : a < b) || (last && a == b)) {
            best = i;
            b = a;
          }
        }
        io.out<int64_t>()[lane] = best;
      });
      return absl::OkStatus();
    };
  };
  Shape shape = x.shape;
  shape[axis] = 1;
  return op.Call(ForNumbers(op, x.type, largest ? "arg_max" : "arg_min", make),
                 {x}, DataType::kInt64, shape);
}

template <bool kLargest>
absl::Status Arg(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis"), x.rank()));
  return SetReduced(op, ArgExtreme(op, x, axis, kLargest), {axis});
}

absl::Status Hardmax(Op& op) {
  const Value& x = op.input(0);
  // Before opset 13, the axis and all those after it count as one.
  const bool flattens = op.opset() < 13;
  INLAY_ASSIGN_OR_RETURN(
      const int axis, ResolveAxis(op.Int("axis", flattens ? 1 : -1), x.rank()));
  if (x.size() == 0) return op.SetOutput(x);
  const int64_t outer = CountBetween(x.shape, 0, axis);
  const int64_t length = flattens ? x.size() / outer : x.shape[axis];
  const Value lanes =
      Reshape(op, x, {outer, length, x.size() / outer / length});
  const Value chosen =
      op.Map(MapOp::kEqual, {ArgExtreme(op, lanes, 1, true),
                             Reshape(op, Positions(op, length), {length, 1})});
  return op.SetOutput(Reshape(op, op.Cast(chosen, x.type), x.shape));
}

// The result is always sorted, and equal elements keep their order.
absl::Status TopK(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis", -1), x.rank()));
  INLAY_ASSIGN_OR_RETURN(const int64_t k, op.OneInt(1, op.Int("k", -1)));
  const Lanes lanes(x.shape, axis);
  if (k < 0 || k > lanes.length) {
    return Invalid("cannot take the top ", k, " of an axis of length ",
                   lanes.length);
  }
  const bool largest = op.Int("largest", 1) != 0;
  const auto make = [&]<typename T>(T) {
    return [=](const Buffers& io) {
      using Entry = std::pair<T, int64_t>;
      const auto better = [&](const Entry& a, const Entry& b) {
        if (Precedes(a.first, b.first)) return !largest;
        return Precedes(b.first, a.first) ? largest : a.second < b.second;
      };
      io.ForEach(lanes.count(), 4 * lanes.length, [&](int64_t lane) {
        const T* values = io.in<T>(0) + lanes.Start(lane, lanes.length);
        std::vector<Entry> entries(lanes.length);
        for (int64_t i = 0; i < lanes.length; ++i)
          entries[i] = {values[i * lanes.inner], i};
        std::partial_sort(entries.begin(), entries.begin() + k, entries.end(),
                          better);
        for (int64_t i = 0, at = lanes.Start(lane, k); i < k;
             ++i, at += lanes.inner) {
          std::tie(io.out<T>()[at], io.out<int64_t>(1)[at]) = entries[i];
        }
      });
      return absl::OkStatus();
    };
  };
  Shape shape = x.shape;
  shape[axis] = k;
  return op.SetOutputs(op.Call(ForNumbers(op, x.type, "top_k", make), {x},
                               {{x.type, shape}, {DataType::kInt64, shape}}));
}

// Writes GroupSlices's outputs. `less` compares two of the `count` slices.
void Group(int64_t count, bool sorted,
           absl::FunctionRef<bool(int64_t, int64_t)> less, const Buffers& io) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, less);
  std::vector<IntSpan> groups;
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    while (end < count && !less(order[begin], order[end])) ++end;
    groups.emplace_back(&order[begin], end - begin);
  }
  if (!sorted)
    std::ranges::sort(groups, {}, [](IntSpan group) { return group[0]; });
  groups.resize(count);
  int64_t found = 0;
  for (int64_t g = 0; g < count; ++g) {
    io.out<int64_t>(0)[g] = groups[g].empty() ? 0 : groups[g][0];
    for (const int64_t slice : groups[g]) io.out<int64_t>(1)[slice] = g;
    io.out<int64_t>(2)[g] = std::ssize(groups[g]);
    found += groups[g].empty() ? 0 : 1;
  }
  *io.out<int64_t>(3) = found;
}

// For the slices along the first axis: each group's first, each slice's group,
// each group's size, and how many groups there are. The lists are all as long
// as the axis.
absl::Status GroupSlices(Op& op) {
  const DataType type = op.input(0).type;
  const Value x =
      op.Cast(op.input(0), type == DataType::kBool ? DataType::kUint8 : type);
  const int64_t count = x.shape[0];
  const int64_t size = CountBetween(x.shape, 1);
  const bool sorted = op.Int("sorted", 1) != 0;
  const auto make = [&]<typename T>(T) {
    return [=](const Buffers& io) {
      const auto less = [&, data = io.in<T>(0)](int64_t a, int64_t b) {
        return std::lexicographical_compare(
            data + a * size, data + (a + 1) * size, data + b * size,
            data + (b + 1) * size, Precedes<T>);
      };
      Group(count, sorted, less, io);
      return absl::OkStatus();
    };
  };
  const Value list{DataType::kInt64, {count}};
  return op.SetOutputs(op.Call(ForNumbers(op, x.type, "unique", make), {x},
                               {list, list, list, {DataType::kInt64, {}}}));
}

absl::Status ExpandUnique(const Node& node, Graph& graph) {
  Expansion parts(graph, node);
  const int64_t axis = node.Get<int64_t>("axis", 0);
  const ValueId x =
      node.attributes.contains("axis")
          ? node.inputs[0]
          : parts.Add("Reshape", {node.inputs[0], parts.List({-1})});
  const std::vector<ValueId> groups =
      parts.AddMany(4, "inlay.GroupSlices",
                    {parts.Add("inlay.MoveAxis", {x}, {{"from", axis}})},
                    {{"sorted", node.Get<int64_t>("sorted", 1)}});
  const ValueId firsts = parts.Add("inlay.FirstRows", {groups[0], groups[3]});
  parts.AddTo({node.output(0)}, "Gather", {x, firsts}, {{"axis", axis}});
  parts.AddTo({node.output(1)}, "Identity", {firsts});
  parts.AddTo({node.output(2)}, "Identity", {groups[1]});
  parts.AddTo({node.output(3)}, "inlay.FirstRows", {groups[2], groups[3]});
  return absl::OkStatus();
}

constexpr std::string_view kArg = "axis:int keepdims:int select_last_index:int";

constexpr OpDef kOps[] = {
    {"ArgMax", "x", kArg, Wide<Arg<true>>},
    {"ArgMin", "x", kArg, Wide<Arg<false>>},
    {"Hardmax", "x", "axis:int", Wide<Hardmax>},
    {"TopK", "x|v", "axis:int k:int largest:int sorted:int", Wide<TopK>, 2},
    {.name = "Unique",
     .inputs = "x",
     .attributes = "axis:int sorted:int",
     .max_outputs = 4,
     .expand = ExpandUnique},
    {"inlay.GroupSlices", "x", "sorted:int", Wide<GroupSlices>, 4},
};

}  // namespace

absl::Span<const OpDef> OrderingOps() { return kOps; }

}  // namespace inlay
