// Operators that read or write at positions that a tensor gives.
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "engine/geometry/cursor.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

// Known indices become regions if they form at most this many even stretches.
constexpr size_t kMaxStretches = 16;

absl::StatusOr<Value> Indices(Op& op, size_t i) {
  const Value& indices = op.input(i);
  if (indices.type != DataType::kInt64 && indices.type != DataType::kInt32) {
    return Invalid("expected int64 or int32 indices, got ",
                   TypeName(indices.type));
  }
  return op.Cast(indices, DataType::kInt64);
}

int64_t FromFront(int64_t index, int64_t extent) {
  return index < 0 ? index + extent : index;
}

std::optional<std::vector<Stretch>> AsStretches(IntSpan indices,
                                                int64_t extent) {
  std::vector<Stretch> stretches;
  for (const int64_t given : indices) {
    const int64_t index = FromFront(given, extent);
    if (!stretches.empty()) {
      Stretch& last = stretches.back();
      if (last.count == 1) last.step = index - last.start;
      if (index == last.start + last.count * last.step) {
        ++last.count;
        continue;
      }
    }
    if (stretches.size() == kMaxStretches) return std::nullopt;
    stretches.push_back({index, 1});
  }
  return stretches;
}

absl::Status Gather(Op& op) {
  const Value& data = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis"), data.rank()));
  const int64_t extent = data.shape[axis];
  const Shape& picked = op.input(1).shape;
  Shape shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());

  if (op.known(1) != nullptr && op.input(1).size() > 0) {
    INLAY_ASSIGN_OR_RETURN(const Ints indices, op.IntInput(1));
    for (const int64_t index : indices) {
      INLAY_RETURN_IF_ERROR(CheckIndex(index, extent));
    }
    if (const auto stretches = AsStretches(indices, extent)) {
      std::vector<Value> parts;
      for (const Stretch& stretch : *stretches) {
        parts.push_back(Slice(op, data, axis, stretch));
      }
      return op.SetOutput(
          Reshape(op, Concat(op, parts, axis), std::move(shape)));
    }
  }
  INLAY_ASSIGN_OR_RETURN(const Value indices, Indices(op, 1));
  if (extent == 0 && indices.size() > 0) {
    return Invalid("cannot index an axis of length 0");
  }
  return op.SetOutput(op.Index(data, axis, indices, std::move(shape)));
}

absl::Status GatherElements(Op& op) {
  const Value& data = op.input(0);
  INLAY_ASSIGN_OR_RETURN(const Value indices, Indices(op, 1));
  INLAY_ASSIGN_OR_RETURN(const int axis,
                         ResolveAxis(op.Int("axis"), data.rank()));
  INLAY_RETURN_IF_ERROR(ExpectRank(indices, data.rank(), "indices"));
  for (int i = 0; i < data.rank(); ++i) {
    if (i != axis && indices.shape[i] > data.shape[i]) {
      return Invalid("indices of shape ", ShapeString(indices.shape),
                     " do not fit ", ShapeString(data.shape));
    }
  }
  Ints strides = DenseStrides(data.shape);
  const Axis chosen{data.shape[axis], std::exchange(strides[axis], 0)};
  const auto run = [chosen, starts = View(0, indices.shape, strides),
                    size = SizeOf(data.type)](Routine::Inputs in,
                                              Routine::Outputs out) {
    const auto* index = static_cast<const int64_t*>(in[1]);
    auto* to = static_cast<std::byte*>(out[0]);
    Cursor start(starts);
    do {
      INLAY_RETURN_IF_ERROR(CheckIndex(*index, chosen.extent));
      const int64_t at =
          start.offset() + FromFront(*index++, chosen.extent) * chosen.stride;
      std::memcpy(to, static_cast<const std::byte*>(in[0]) + at * size, size);
      to += size;
    } while (start.Next());
    return absl::OkStatus();
  };
  return op.SetOutput(op.Call({"gather_elements", run, true}, {data, indices},
                              data.type, indices.shape));
}

absl::Status ScatterNd(Op& op) {
  if (op.String("reduction", "none") != "none") {
    return Unsupported("reduction ", op.String("reduction", ""),
                       " is not supported");
  }
  const Value& data = op.input(0);
  const Value& updates = op.input(2);
  INLAY_ASSIGN_OR_RETURN(const Value indices, Indices(op, 1));
  INLAY_RETURN_IF_ERROR(ExpectSameType(updates, data));
  if (indices.rank() == 0 || indices.shape.back() > data.rank()) {
    return Invalid("indices of shape ", ShapeString(indices.shape),
                   " do not fit ", ShapeString(data.shape));
  }
  const int64_t depth = indices.shape.back();
  Shape expected(indices.shape.begin(), indices.shape.end() - 1);
  const int64_t count = ElementCount(expected);
  expected.insert(expected.end(), data.shape.begin() + depth, data.shape.end());
  if (updates.shape != expected) {
    return Invalid("expected updates of shape ", ShapeString(expected),
                   ", got ", ShapeString(updates.shape));
  }
  const int size = SizeOf(data.type);
  const int64_t slice = CountBetween(data.shape, depth) * size;
  const auto run = [=, shape = data.shape](Routine::Inputs in,
                                           Routine::Outputs out) {
    auto* to = static_cast<std::byte*>(out[0]);
    std::memcpy(to, in[0], ElementCount(shape) * size);
    const auto* index = static_cast<const int64_t*>(in[1]);
    for (int64_t i = 0; i < count; ++i) {
      int64_t at = 0;
      for (const int64_t extent : IntSpan(shape).first(depth)) {
        INLAY_RETURN_IF_ERROR(CheckIndex(*index, extent));
        at = at * extent + FromFront(*index++, extent);
      }
      std::memcpy(to + at * slice,
                  static_cast<const std::byte*>(in[2]) + i * slice, slice);
    }
    return absl::OkStatus();
  };
  return op.SetOutput(op.Call({"scatter_nd", run, true},
                              {data, indices, updates}, data.type, data.shape));
}

constexpr OpDef kOps[] = {
    {"Gather", "xk", "axis:int", Gather},
    {"GatherElements", "xx", "axis:int", GatherElements},
    {"ScatterND", "xxx", "reduction:string", ScatterNd},
};

}  // namespace

absl::Span<const OpDef> IndexingOps() { return kOps; }

}  // namespace inlay
