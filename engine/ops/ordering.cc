// Operators that compare the elements along an axis.
#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "engine/geometry/ranges.h"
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
  const Fibers fibers(x.shape, axis);
  if (fibers.length == 0) op.Fail(Invalid("axis ", axis, " is empty"));
  const bool last = op.Int("select_last_index") != 0;
  const auto make = [&]<typename T>(T) {
    return [=](const Buffers& io) {
      io.ForEach(fibers.count(), fibers.length, [&](int64_t fiber) {
        const T* values = io.in<T>(0) + fibers.Start(fiber, fibers.length);
        int64_t best = 0;
        T b = values[0];
        for (int64_t i = 1; i < fibers.length; ++i) {
          const T a = values[i * fibers.inner];
          if ((largest ? a > b : a < b) || (last && a == b)) {
            best = i;
            b = a;
          }
        }
        io.out<int64_t>()[fiber] = best;
      });
      return absl::OkStatus();
    };
  };
  Shape shape = x.shape;
  shape[axis] = 1;
  Routine routine =
      ForNumbers(op, x.type, largest ? "arg_max" : "arg_min", make);
  routine.is_steady = true;
  return op.Call(std::move(routine), {x}, DataType::kInt64, shape);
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
  const Value fibers =
      Reshape(op, x, {outer, length, x.size() / outer / length});
  const Value chosen =
      op.Map(MapOp::kEqual, {ArgExtreme(op, fibers, 1, true),
                             Reshape(op, Positions(op, length), {length, 1})});
  return op.SetOutput(Reshape(op, op.Cast(chosen, x.type), x.shape));
}

// Takes moves [begin, end) of putting the `k` best of `count` entries in order,
// in `heap`. It has count + k moves, and all are short, so that it can pause.
template <typename Entry, typename Read, typename Better>
void SelectBest(int64_t count, int64_t k, int64_t begin, int64_t end, Read read,
                Better better, std::vector<Entry>& heap) {
  if (begin == 0) heap.clear();
  // The worst is on top.
  for (; begin < std::min(end, count); ++begin) {
    const Entry entry = read(begin);
    if (begin >= k) {
      if (!better(entry, heap.front())) continue;
      std::ranges::pop_heap(heap, better);
      heap.pop_back();
    }
    heap.push_back(entry);
    std::ranges::push_heap(heap, better);
  }
  for (; begin < end; ++begin)
    std::pop_heap(heap.begin(), heap.end() - (begin - count), better);
}

// The result is always sorted, and equal elements keep their order.
absl::Status TopK(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis", -1), x.rank()));
  INLAY_ASSIGN_OR_RETURN(const int64_t k, op.OneInt(1, op.Int("k", -1)));
  const Fibers fibers(x.shape, axis);
  if (k < 0 || k > fibers.length) {
    return Invalid("cannot take the top ", k, " of an axis of length ",
                   fibers.length);
  }
  const bool largest = op.Int("largest", 1) != 0;
  const auto make = [&]<typename T>(T) {
    return [=](const Buffers& io) {
      using Entry = std::pair<T, int64_t>;
      const auto better = [&](const Entry& a, const Entry& b) {
        if (Precedes(a.first, b.first)) return !largest;
        return Precedes(b.first, a.first) ? largest : a.second < b.second;
      };
      const int64_t moves = fibers.length + k;
      const auto select = [&](int64_t fiber, int64_t begin, int64_t end,
                              std::vector<Entry>& heap) {
        const T* values = io.in<T>(0) + fibers.Start(fiber, fibers.length);
        const auto read = [&](int64_t i) {
          return Entry(values[i * fibers.inner], i);
        };
        SelectBest(fibers.length, k, begin, end, read, better, heap);
        for (int64_t move = std::max(begin, fibers.length); move < end;
             ++move) {
          const int64_t rank = moves - 1 - move;
          const int64_t at = fibers.Start(fiber, k) + rank * fibers.inner;
          std::tie(io.out<T>()[at], io.out<int64_t>(1)[at]) = heap[rank];
        }
      };
      // Threads share fibers that take at most a few milliseconds.
      constexpr int64_t kLongLine = 1 << 22;
      constexpr int64_t kHeapCost = 64;
      if (const int64_t cost = 2 * fibers.length + kHeapCost * k;
          cost < kLongLine) {
        io.ForEach(fibers.count(), cost, [&](int64_t fiber) {
          std::vector<Entry> heap;
          select(fiber, 0, moves, heap);
        });
        return absl::OkStatus();
      }
      auto& heap = io.Keep<std::vector<Entry>>();
      return io.InOrder(
          fibers.count() * moves, kHeapCost, [&](int64_t begin, int64_t end) {
            ForEachLine(moves, begin, end,
                        [&](int64_t fiber, int64_t from, int64_t to) {
                          select(fiber, from, to, heap);
                        });
            return absl::OkStatus();
          });
    };
  };
  Shape shape = x.shape;
  shape[axis] = k;
  return op.SetOutputs(op.Call(ForNumbers(op, x.type, "top_k", make), {x},
                               {{x.type, shape}, {DataType::kInt64, shape}}));
}

// Writes GroupSlices's outputs, in passes over the slices. `less` compares two
// of the `count` slices, each of `size` elements.
absl::Status Group(int64_t count, int64_t size, bool sorted,
                   absl::FunctionRef<bool(int64_t, int64_t)> less,
                   const Buffers& io) {
  enum Pass : uint8_t { kHeap, kSort, kLead, kNumber, kPasses };
  auto& order = io.Keep<std::vector<int64_t>>();
  auto* firsts = io.out<int64_t>(0);
  auto* groups = io.out<int64_t>(1);  // At first, each one's first slice.
  auto* sizes = io.out<int64_t>(2);
  int64_t& found = *io.out<int64_t>(3);
  const auto precedes = [&](int64_t a, int64_t b) {
    return a < b ? !less(b, a) : less(a, b);
  };
  const auto pass_over = [&](int64_t pass, int64_t from, int64_t to) {
    if (pass <= kSort) {
      return SelectBest(count, count, pass * count + from, pass * count + to,
                        std::identity(), precedes, order);
    }
    for (int64_t i = from; i < to && pass == kLead; ++i) {
      const bool leads = i == 0 || less(order[i - 1], order[i]);
      groups[order[i]] = leads ? order[i] : groups[order[i - 1]];
      firsts[i] = sizes[i] = 0;
    }
    for (int64_t i = from; i < to && pass == kNumber; ++i) {
      const int64_t slice = sorted ? order[i] : i;
      const int64_t first = groups[slice];
      if (first == slice) firsts[found] = slice;
      groups[slice] = first == slice ? found++ : groups[first];
      ++sizes[groups[slice]];
    }
  };
  return io.InOrder(kPasses * count, 16 + size,
                    [&](int64_t begin, int64_t end) {
                      if (begin == 0) found = 0;
                      ForEachLine(count, begin, end, pass_over);
                      return absl::OkStatus();
                    });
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
      return Group(count, size, sorted, less, io);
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

constexpr OpDef kOrderingOps[] = {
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

absl::Span<const OpDef> OrderingOps() { return kOrderingOps; }

}  // namespace inlay
