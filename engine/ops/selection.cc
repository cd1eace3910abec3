// Operators whose output's shape depends on their data.
//
// Each expands into a node that counts and nodes that take the count as a
// planned value. The graph is then cut between them, as for any computed shape.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/graph/expansion.h"
#include "engine/ops/reduction.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

Value Truth(Op& op, const Value& x) { return op.Cast(x, DataType::kBool); }

absl::Status CountNonZero(Op& op) {
  const Value ones = op.Cast(Truth(op, op.input(0)), DataType::kInt64);
  const Value count =
      ReduceAxes(op, ReduceOp::kSum, ones, AllAxes(ones.rank()));
  return op.SetOutput(Reshape(op, count, {}));
}

// [rank, count]: the coordinates of the first `count` true elements of `x`.
Value Coordinates(Op& op, const Value& x, int64_t count) {
  const auto run = [count, shape = x.shape](const Buffers& io) {
    const auto* truth = io.in<bool>(0);
    auto* coordinates = io.out<int64_t>();
    const int64_t size = ElementCount(shape);
    int64_t found = 0;
    for (int64_t i = 0; i < size && found < count; ++i) {
      if (!truth[i]) continue;
      int64_t rest = i;
      for (int64_t axis = std::ssize(shape); axis-- > 0; rest /= shape[axis]) {
        coordinates[axis * count + found] = rest % shape[axis];
      }
      ++found;
    }
    if (found == count) return absl::OkStatus();
    return Invalid("expected ", count, " non-zero elements, got ", found);
  };
  return op.Call({"non_zero", run}, {Truth(op, x)}, DataType::kInt64,
                 {x.rank(), count});
}

absl::Status FindNonZero(Op& op) {
  INLAY_ASSIGN_OR_RETURN(const int64_t count, op.OneInt(1));
  return op.SetOutput(Coordinates(op, op.input(0), count));
}

absl::Status ExpandNonZero(const Node& node, Graph& graph) {
  const ValueId x = node.inputs[0];
  Expansion parts(graph, node);
  parts.AddTo(node.outputs, "inlay.FindNonZero",
              {x, parts.Add("inlay.CountNonZero", {x})});
  return absl::OkStatus();
}

absl::Status CompressCounted(Op& op) {
  Value x = op.input(0);
  if (op.Find<int64_t>("axis") == nullptr) x = Reshape(op, x, {x.size()});
  INLAY_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis"), x.rank()));
  INLAY_RETURN_IF_ERROR(ExpectRank(op.input(1), 1, "a condition"));
  INLAY_ASSIGN_OR_RETURN(const int64_t count, op.OneInt(2));
  if (count > x.shape[axis]) {
    return Invalid("the condition picks ", count, " of ", x.shape[axis],
                   " slices");
  }
  Shape shape = x.shape;
  shape[axis] = count;
  return op.SetOutput(
      op.Index(x, axis, Coordinates(op, op.input(1), count), std::move(shape)));
}

absl::Status ExpandCompress(const Node& node, Graph& graph) {
  const ValueId condition = node.inputs[1];
  Expansion parts(graph, node);
  const ValueId count = parts.Add("inlay.CountNonZero", {condition});
  parts.AddTo(node.outputs, "inlay.CompressCounted",
              {node.inputs[0], condition, count}, node.attributes);
  return absl::OkStatus();
}

struct Box {
  // From two corners in either order, or from a centre and a size.
  Box(const float* v, bool centred) {
    for (int i = 0; i < 2; ++i) {
      low[i] = centred ? v[i] - v[i + 2] / 2 : std::min(v[i], v[i + 2]);
      high[i] = centred ? v[i] + v[i + 2] / 2 : std::max(v[i], v[i + 2]);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // Whether the intersection over the union is above `threshold`.
  bool Overlaps(const Box& other, float threshold) const {
    float common = 1;
    for (int i = 0; i < 2; ++i) {
      const float side =
          std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]);
      if (!(side > 0)) return false;
      common *= side;
    }
    return common / (Area() + other.Area() - common) > threshold;
  }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

struct Suppression {
  // Writes the chosen boxes of one class to every third element of `chosen`,
  // best first, and returns how many. `order` is room for one index per box.
  int64_t Choose(const float* corners, const float* scores, float overlap,
                 const float* least_score, int64_t* order,
                 int64_t* chosen) const {
    int64_t* end = order;
    for (int64_t i = 0; i < boxes; ++i) {
      if (least_score != nullptr ? scores[i] > *least_score
                                 : !std::isnan(scores[i])) {
        *end++ = i;
      }
    }
    const auto worse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(order, end, worse);
    int64_t count = 0;
    for (; count < per_class && end != order; --end) {
      std::pop_heap(order, end, worse);
      const Box box(corners + 4 * end[-1], centred);
      bool clear = true;
      for (int64_t i = 0; clear && i < count; ++i) {
        clear =
            !box.Overlaps(Box(corners + 4 * chosen[3 * i], centred), overlap);
      }
      if (clear) chosen[3 * count++] = end[-1];
    }
    return count;
  }

  absl::Status operator()(const Buffers& io) const {
    const float overlap = *io.in<float>(2);
    if (!(overlap >= 0 && overlap <= 1)) {
      return Invalid("expected an iou_threshold from 0 to 1, got ", overlap);
    }
    auto* rows = io.out<int64_t>();
    int64_t total = 0;
    for (int64_t i = 0; per_class > 0 && i < batches * classes; ++i) {
      const int64_t count =
          Choose(io.in<float>(0) + i / classes * boxes * 4,
                 io.in<float>(1) + i * boxes, overlap,
                 io.inputs.size() > 3 ? io.in<float>(3) : nullptr,
                 io.out<int64_t>(2), rows + 3 * total + 2);
      for (const int64_t end = total + count; total < end; ++total) {
        rows[3 * total] = i / classes;
        rows[3 * total + 1] = i % classes;
      }
    }
    std::fill(rows + 3 * total, rows + 3 * batches * classes * per_class, 0);
    *io.out<int64_t>(1) = total;
    return absl::OkStatus();
  }

  int64_t batches;
  int64_t classes;
  int64_t boxes;
  int64_t per_class;
  bool centred;
};

// Gives room for the most rows that there can be, and how many there are.
absl::Status SuppressBoxes(Op& op) {
  const Value& boxes = op.input(0);
  const Value& scores = op.input(1);
  const Value real{DataType::kFloat32};
  INLAY_RETURN_IF_ERROR(ExpectSameType(boxes, real));
  INLAY_RETURN_IF_ERROR(ExpectSameType(scores, real));
  INLAY_RETURN_IF_ERROR(ExpectRank(scores, 3, "scores"));
  const Shape expected = {scores.shape[0], scores.shape[2], 4};
  if (boxes.shape != expected) {
    return Invalid("expected boxes of shape ", ShapeString(expected), ", got ",
                   ShapeString(boxes.shape));
  }
  INLAY_ASSIGN_OR_RETURN(const int64_t most, op.OneInt(2));
  const Suppression suppression{scores.shape[0], scores.shape[1],
                                scores.shape[2],
                                std::clamp<int64_t>(most, 0, scores.shape[2]),
                                op.Int("center_point_box") != 0};
  std::vector<Value> inputs = {boxes, scores, op.ScalarInput(3, real.type, 0)};
  if (op.has_input(4)) inputs.push_back(op.ScalarInput(4, real.type, 0));
  const int64_t room = CountBetween(scores.shape, 0, 2) * suppression.per_class;
  const std::vector<Value> results =
      op.Call({"non_max_suppression", suppression}, inputs,
              {{DataType::kInt64, {room, 3}},
               {DataType::kInt64, {}},
               {DataType::kInt64, {suppression.boxes}}});
  INLAY_RETURN_IF_ERROR(op.SetOutput(results[0]));
  return op.SetOutput(results[1], 1);
}

absl::Status FirstRows(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int64_t count, op.OneInt(1));
  if (x.rank() == 0 || count < 0 || count > x.shape[0]) {
    return Invalid("cannot take ", count, " rows of ", ShapeString(x.shape));
  }
  return op.SetOutput(Slice(op, x, 0, {0, count}));
}

absl::Status ExpandSuppression(const Node& node, Graph& graph) {
  Expansion parts(graph, node);
  parts.AddTo(
      node.outputs, "inlay.FirstRows",
      parts.AddMany(2, "inlay.SuppressBoxes", node.inputs, node.attributes));
  return absl::OkStatus();
}

constexpr OpDef kOps[] = {
    {.name = "Compress",
     .inputs = "xx",
     .attributes = "axis:int",
     .expand = ExpandCompress},
    {.name = "NonMaxSuppression",
     .inputs = "xx|vxx",
     .attributes = "center_point_box:int",
     .expand = ExpandSuppression},
    {.name = "NonZero", .inputs = "x", .expand = ExpandNonZero},
    {"inlay.CompressCounted", "xxv", "axis:int", CompressCounted},
    {"inlay.CountNonZero", "x", "", CountNonZero},
    {"inlay.FindNonZero", "xv", "", FindNonZero},
    {"inlay.FirstRows", "xv", "", FirstRows},
    {"inlay.SuppressBoxes", "xx|vxx", "center_point_box:int", SuppressBoxes, 2},
};

}  // namespace

absl::Span<const OpDef> SelectionOps() { return kOps; }

}  // namespace inlay
