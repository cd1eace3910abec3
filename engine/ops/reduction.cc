// Operators that combine the elements along axes.
#include "engine/ops/reduction.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/kernels/scalar.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

double Identity(ReduceOp reduce, DataType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (reduce) {
    case ReduceOp::kSum:
      return 0;
    case ReduceOp::kProduct:
      return 1;
    case ReduceOp::kMax:
      return type == DataType::kBool ? 0 : -kInfinity;
    case ReduceOp::kMin:
      break;
  }
  return kInfinity;
}

Value Widened(Op& op, const Value& x) {
  return IsHalf(x.type) ? op.Cast(x, DataType::kFloat32) : x;
}

template <ReduceOp kReduce>
Value Plain(Op& op, const Value& x, IntSpan axes) {
  return ReduceAxes(op, kReduce, x, axes);
}

Value SumOfSquares(Op& op, const Value& x, IntSpan axes) {
  return ReduceAxes(op, ReduceOp::kSum, op.Map(MapOp::kMul, {x, x}), axes);
}

Value L1(Op& op, const Value& x, IntSpan axes) {
  return ReduceAxes(op, ReduceOp::kSum, op.Map(MapOp::kAbs, {x}), axes);
}

Value L2(Op& op, const Value& x, IntSpan axes) {
  const Value real = IsFloat(x.type) ? x : op.Cast(x, DataType::kFloat64);
  return op.Map(MapOp::kSqrt, {SumOfSquares(op, real, axes)});
}

using Reducer = Value (*)(Op& op, const Value& x, IntSpan axes);

// Drops the reduced axes unless the node keeps them.
absl::Status SetReduced(Op& op, const Value& result, IntSpan axes) {
  Shape shape;
  for (int i = 0; i < result.rank(); ++i) {
    if (op.Int("keepdims", 1) != 0 || std::ranges::count(axes, i) == 0) {
      shape.push_back(result.shape[i]);
    }
  }
  return op.SetOutput(Reshape(op, result, std::move(shape)));
}

template <Reducer kReducer>
absl::Status Reduction(Op& op) {
  const Value& x = op.input(0);
  INLAY_ASSIGN_OR_RETURN(Ints axes, op.IntListOrInput("axes", 1));
  if (axes.empty() && op.Int("noop_with_empty_axes") == 0) {
    axes = AllAxes(x.rank());
  }
  INLAY_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, x.rank()));
  return SetReduced(op, op.Cast(kReducer(op, Widened(op, x), axes), x.type),
                    axes);
}

template <Reducer kReducer>
absl::Status GlobalPool(Op& op) {
  const Value& x = op.input(0);
  if (x.rank() < 2) {
    return Invalid("expected an input of shape [batch, channels, ...], got ",
                   ShapeString(x.shape));
  }
  const Ints all = AllAxes(x.rank());
  return op.SetOutput(
      op.Cast(kReducer(op, Widened(op, x), IntSpan(all).subspan(2)), x.type));
}

// A tensor as [outer, length, inner], around one axis.
struct Lanes {
  Lanes(IntSpan shape, int axis)
      : outer(CountBetween(shape, 0, axis)),
        length(shape[axis]),
        inner(CountBetween(shape, axis + 1)) {}

  // Calls visit(number, start) for each lane; its elements are `inner` apart.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < inner; ++i) {
        visit(o * inner + i, o * length * inner + i);
      }
    }
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// The routine that `make` gives for the C++ type of `x`, which must be a
// number.
template <typename Make>
absl::StatusOr<Routine> ForNumbers(const Value& x, const char* name,
                                   Make make) {
  return VisitType(x.type, [&]<typename T>(T) -> absl::StatusOr<Routine> {
    if constexpr (scalar::Number<T>) return Routine{name, make(T{})};
    return Invalid("expected numbers, got ", TypeName(x.type));
  });
}

template <bool kLargest>
absl::Status ArgExtreme(Op& op) {
  const Value x = Widened(op, op.input(0));
  INLAY_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis"), x.rank()));
  const Lanes lanes(x.shape, axis);
  if (lanes.length == 0) return Invalid("axis ", axis, " is empty");
  const bool last = op.Int("select_last_index") != 0;
  const auto make = [&]<typename T>(T) {
    return [=](Routine::Inputs in, Routine::Outputs out) {
      lanes.ForEach([&](int64_t lane, int64_t start) {
        const T* values = static_cast<const T*>(in[0]) + start;
        int64_t best = 0;
        for (int64_t i = 1; i < lanes.length; ++i) {
          const T a = values[i * lanes.inner];
          const T b = values[best * lanes.inner];
          if ((kLargest ? a > b : a < b) || (last && a == b)) best = i;
        }
        static_cast<int64_t*>(out[0])[lane] = best;
      });
      return absl::OkStatus();
    };
  };
  INLAY_ASSIGN_OR_RETURN(Routine routine,
                         ForNumbers(x, kLargest ? "arg_max" : "arg_min", make));
  Shape shape = x.shape;
  shape[axis] = 1;
  return SetReduced(
      op, op.Call(std::move(routine), {x}, DataType::kInt64, shape), {axis});
}

absl::Status CumSum(Op& op) {
  const Value x = Widened(op, op.input(0));
  INLAY_ASSIGN_OR_RETURN(const int64_t given, op.OneInt(1));
  INLAY_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, x.rank()));
  const Lanes lanes(x.shape, axis);
  const bool exclusive = op.Int("exclusive") != 0;
  const bool reverse = op.Int("reverse") != 0;
  const auto make = [&]<typename T>(T) {
    return [=](Routine::Inputs in, Routine::Outputs out) {
      lanes.ForEach([&](int64_t /*lane*/, int64_t start) {
        T sum = 0;
        for (int64_t i = 0; i < lanes.length; ++i) {
          const int64_t at =
              start + (reverse ? lanes.length - 1 - i : i) * lanes.inner;
          const T next = scalar::Add(sum, static_cast<const T*>(in[0])[at]);
          static_cast<T*>(out[0])[at] = exclusive ? sum : next;
          sum = next;
        }
      });
      return absl::OkStatus();
    };
  };
  INLAY_ASSIGN_OR_RETURN(Routine routine,
                         ForNumbers(x, "cumulative_sum", make));
  return op.SetOutput(op.Cast(op.Call(std::move(routine), {x}, x.type, x.shape),
                              op.input(0).type));
}

constexpr std::string_view kReduce =
    "axes:ints keepdims:int noop_with_empty_axes:int";
constexpr std::string_view kArg = "axis:int keepdims:int select_last_index:int";

constexpr OpDef kOps[] = {
    {"ArgMax", "x", kArg, ArgExtreme<true>},
    {"ArgMin", "x", kArg, ArgExtreme<false>},
    {"CumSum", "xv", "exclusive:int reverse:int", CumSum},
    {"GlobalAveragePool", "x", "", GlobalPool<MeanOver>},
    {"GlobalMaxPool", "x", "", GlobalPool<Plain<ReduceOp::kMax>>},
    {"ReduceL1", "x|v", kReduce, Reduction<L1>},
    {"ReduceL2", "x|v", kReduce, Reduction<L2>},
    {"ReduceMax", "x|v", kReduce, Reduction<Plain<ReduceOp::kMax>>},
    {"ReduceMean", "x|v", kReduce, Reduction<MeanOver>},
    {"ReduceMin", "x|v", kReduce, Reduction<Plain<ReduceOp::kMin>>},
    {"ReduceProd", "x|v", kReduce, Reduction<Plain<ReduceOp::kProduct>>},
    {"ReduceSum", "x|v", kReduce, Reduction<Plain<ReduceOp::kSum>>},
    {"ReduceSumSquare", "x|v", kReduce, Reduction<SumOfSquares>},
};

}  // namespace

Value ReduceAxes(Op& op, ReduceOp reduce, const Value& x, IntSpan axes) {
  const Ints strides = DenseStrides(x.shape);
  Shape shape = x.shape;
  View kept;
  View reduced;
  for (int i = 0; i < x.rank(); ++i) {
    const bool reduces = std::ranges::count(axes, i) != 0;
    (reduces ? reduced : kept).Append(x.shape[i], strides[i]);
    if (reduces) shape[i] = 1;
  }
  if (x.size() == 0) return Fill(op, x.type, shape, Identity(reduce, x.type));
  if (shape == x.shape) return x;
  return op.Reduce(reduce, {x, kept.Append(reduced)}, std::move(shape));
}

Value MeanOver(Op& op, const Value& x, IntSpan axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape[axis];
  const Value sum = ReduceAxes(op, ReduceOp::kSum, x, axes);
  return op.Map(MapOp::kDiv,
                {sum, op.Scalar(x.type, static_cast<double>(count))});
}

absl::Span<const OpDef> ReductionOps() { return kOps; }

}  // namespace inlay
