// Operators that read a tensor's shape, or show one tensor as another view.
#include <algorithm>
#include <utility>

#include "engine/ops/registry.h"

namespace inlay {
namespace {

absl::Status Identity(Op& op) { return op.SetOutput(op.input(0)); }

absl::Status Dropout(Op& op) {
  if (const Tensor* training = op.known(2)) {
    if (training->type() != DataType::kBool || training->size() != 1 ||
        training->data<bool>()[0]) {
      return Unsupported("training mode is not supported");
    }
  }
  const Value& x = op.input(0);
  const DataType mask = op.opset() < 10 ? x.type : DataType::kBool;
  INLAY_RETURN_IF_ERROR(op.SetOutput(Fill(op, mask, x.shape, 1), 1));
  return op.SetOutput(x);
}

absl::Status ShapeOf(Op& op) {
  const Shape& shape = op.input(0).shape;
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(op.Int("start"));
  const int64_t count =
      std::max<int64_t>(bound(op.Int("end", rank)) - start, 0);
  return op.SetOutput(op.Constant(
      Tensor::Of<int64_t>({count}, IntSpan(shape).subspan(start, count))));
}

absl::Status Dimension(Op& op) {
  const Shape& shape = op.input(0).shape;
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis"), shape.size()));
  return op.SetOutput(op.Constant(Tensor::Of<int64_t>(
      op.Int("as_list") != 0 ? Shape{1} : Shape{}, {shape[axis]})));
}

absl::Status Size(Op& op) {
  return op.SetOutput(
      op.Constant(Tensor::Of<int64_t>({}, {op.input(0).size()})));
}

absl::Status ReshapeOp(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints target, op.IntInput(1));
  const auto mismatch = [&] {
    return Invalid("cannot reshape ", ShapeString(x.shape), " to ",
                   ShapeString(target));
  };
  Shape shape = target;
  int64_t* inferred = nullptr;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && op.Int("allowzero") == 0) {
      if (i >= x.shape.size()) return mismatch();
      shape[i] = x.shape[i];
    } else if (shape[i] == -1 && inferred == nullptr) {
      inferred = &shape[i];
      *inferred = 1;
    }
  }
  if (!CheckedByteSize(x.type, shape).ok()) return mismatch();
  if (inferred != nullptr) {
    if (ElementCount(shape) == 0) return mismatch();
    *inferred = x.size() / ElementCount(shape);
  }
  if (ElementCount(shape) != x.size()) return mismatch();
  return op.SetOutput(Reshape(op, x, std::move(shape)));
}

absl::Status Flatten(Op& op) {
  const Value& x = op.input(0);
  int64_t axis = op.Int("axis", 1);
  if (axis != x.rank()) {
    INLAY_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  }
  return op.SetOutput(Reshape(
      op, x, {CountBetween(x.shape, 0, axis), CountBetween(x.shape, axis)}));
}

absl::Status Squeeze(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints given, op.IntListOrInput("axes", 1));
  INLAY_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(given, x.rank()));
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    const bool named = std::ranges::count(axes, i) != 0;
    if (named && x.shape[i] != 1) {
      return Invalid("cannot squeeze axis ", i, " of ", ShapeString(x.shape));
    }
    if (axes.empty() ? x.shape[i] != 1 : !named) shape.push_back(x.shape[i]);
  }
  return op.SetOutput(Reshape(op, x, std::move(shape)));
}

absl::Status Unsqueeze(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints given, op.IntListOrInput("axes", 1));
  INLAY_ASSIGN_OR_RETURN(Ints axes,
                         ResolveAxes(given, x.rank() + given.size()));
  std::ranges::sort(axes);
  Shape shape = x.shape;
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return op.SetOutput(Reshape(op, x, std::move(shape)));
}

absl::Status TransposeOp(Op& op) {
  const Value& x = op.input(0);
  Ints reversed = AllAxes(x.rank());
  std::ranges::reverse(reversed);
  INLAY_ASSIGN_OR_RETURN(const Ints order,
                         ResolveAxes(op.IntList("perm", reversed), x.rank()));
  if (std::ssize(order) != x.rank()) {
    return Invalid("expected a perm of ", x.rank(), " axes, got ",
                   ShapeString(order));
  }
  return op.SetOutput(Transpose(op, x, order));
}

// The indices that start, end and step pick from `length`, clamped as ONNX
// says.
Stretch ClampSlice(int64_t start, int64_t end, int64_t step, int64_t length) {
  if (length == 0) return {0, 0};
  if (start < 0) start += length;
  if (end < 0) end += length;
  // No step longer than the axis reaches a second element.
  step = std::clamp(step, -length, length);
  if (step > 0) {
    start = std::clamp<int64_t>(start, 0, length);
    end = std::clamp(end, start, length);
    return {start, CeilDiv(end - start, step), step};
  }
  start = std::clamp<int64_t>(start, 0, length - 1);
  end = std::clamp<int64_t>(end, -1, start);
  return {start, CeilDiv(start - end, -step), step};
}

absl::Status SliceOp(Op& op) {
  Value x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints starts, op.IntListOrInput("starts", 1));
  INLAY_ASSIGN_OR_RETURN(const Ints ends, op.IntListOrInput("ends", 2));
  INLAY_ASSIGN_OR_RETURN(Ints axes, op.IntListOrInput("axes", 3));
  INLAY_ASSIGN_OR_RETURN(Ints steps, op.IntInput(4));
  if (axes.empty()) axes = AllAxes(starts.size());
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return Invalid("expected starts, ends, axes and steps of one length, got ",
                   starts.size(), ", ", ends.size(), ", ", axes.size(), " and ",
                   steps.size());
  }
  INLAY_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, x.rank()));
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("a step is 0");
    x = Slice(op, x, static_cast<int>(axes[i]),
              ClampSlice(starts[i], ends[i], steps[i], x.shape[axes[i]]));
  }
  return op.SetOutput(std::move(x));
}

// A begin and a size for every axis. A negative begin counts from the end, and
// a size of -1 reaches it.
absl::Status SliceBySize(Op& op) {
  Value x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints begins, op.IntInput(1));
  INLAY_ASSIGN_OR_RETURN(const Ints sizes, op.IntInput(2));
  const auto mismatch = [&] {
    return Invalid("begin ", ShapeString(begins), " and size ",
                   ShapeString(sizes), " do not fit ",
                   ShapeString(op.input(0).shape));
  };
  if (begins.size() != x.shape.size() || sizes.size() != x.shape.size()) {
    return mismatch();
  }
  for (int i = 0; i < x.rank(); ++i) {
    const int64_t length = x.shape[i];
    const int64_t begin = begins[i] < 0 ? begins[i] + length : begins[i];
    if (begin < 0 || begin > length) return mismatch();
    const int64_t size = sizes[i] == -1 ? length - begin : sizes[i];
    if (size < 0 || size > length - begin) return mismatch();
    x = Slice(op, x, i, {begin, size});
  }
  return op.SetOutput(std::move(x));
}

absl::Status Reverse(Op& op) {
  Value x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints given, op.IntListOrInput("axes", 1));
  INLAY_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(given, x.rank()));
  for (const int64_t axis : axes) {
    x = Slice(op, x, static_cast<int>(axis),
              {x.shape[axis] - 1, x.shape[axis], -1});
  }
  return op.SetOutput(std::move(x));
}

absl::Status ExpandOp(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints target, op.IntInput(1));
  INLAY_ASSIGN_OR_RETURN(Shape shape, BroadcastShapes(x.shape, target));
  return op.SetOutput(Expand(op, x, std::move(shape)));
}

absl::Status TileOp(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Ints repeats, op.IntInput(1));
  if (repeats.size() != x.shape.size() ||
      std::ranges::any_of(repeats, [](int64_t n) { return n < 0; })) {
    return Invalid("expected ", x.rank(), " repeats, none negative, got ",
                   ShapeString(repeats));
  }
  return op.SetOutput(Tile(op, x, repeats));
}

constexpr OpDef kOps[] = {
    {"Dropout", "x|sv", "ratio:float seed:int", Dropout, 2},
    {"Expand", "xv", "", ExpandOp},
    {"Flatten", "x", "axis:int", Flatten},
    {"Identity", "x", "", Identity},
    {"Reshape", "xv", "allowzero:int", ReshapeOp},
    {"Shape", "s", "start:int end:int", ShapeOf},
    {"Size", "s", "", Size},
    {"Slice", "x|vvvv", "starts:ints ends:ints axes:ints", SliceOp},
    {"Squeeze", "x|v", "axes:ints", Squeeze},
    {"Tile", "xv", "", TileOp},
    {"Transpose", "x", "perm:ints", TransposeOp},
    {"Unsqueeze", "x|v", "axes:ints", Unsqueeze},
    {"inlay.Dimension", "s", "axis:int! as_list:int!", Dimension},
    {"inlay.Reverse", "x|v", "axes:ints", Reverse},
    {"inlay.SliceBySize", "xvv", "", SliceBySize},
};

}  // namespace

absl::Span<const OpDef> ShapeOps() { return kOps; }

}  // namespace inlay
