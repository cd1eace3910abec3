#include "engine/ops/op.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace inlay {

Need OpDef::need(size_t input) const {
  const size_t at = input < inputs.find('|') ? input : input + 1;
  switch (at < inputs.size() ? inputs[at] : 'x') {
    case 's':
      return Need::kShapeAlone;
    case 'v':
      return Need::kValues;
    case 'k':
      return Need::kValuesIfKnown;
    default:
      return Need::kShape;
  }
}

Op::Op(const Node& node, absl::Span<const Argument> arguments,
       int64_t memory_limit)
    : Builder(memory_limit),
      node_(node),
      arguments_(arguments),
      outputs_(node.outputs.size(), Value{.shape = {0}}) {
  inputs_.reserve(arguments.size());
  for (const auto& [type, shape, values] : arguments) {
    inputs_.push_back(Input(type, shape != nullptr ? *shape : Shape{0}));
  }
}

absl::StatusOr<Lowering> Op::Lower(const OpDef& def, const Node& node,
                                   absl::Span<const Argument> arguments,
                                   int64_t memory_limit) {
  Op op(node, arguments, memory_limit);
  op.Fail(def.lower(op));
  return op.Build(op.outputs_);
}

absl::Status Op::SetOutput(Value value, size_t i) {
  if (i < outputs_.size()) outputs_[i] = std::move(value);
  return absl::OkStatus();
}

int64_t Op::Int(std::string_view name, int64_t otherwise) const {
  const auto* found = Find<int64_t>(name);
  return found != nullptr ? *found : otherwise;
}

float Op::Float(std::string_view name, float otherwise) const {
  const auto* found = Find<float>(name);
  return found != nullptr ? *found : otherwise;
}

std::string Op::String(std::string_view name, const char* otherwise) const {
  const auto* found = Find<std::string>(name);
  return found != nullptr ? *found : otherwise;
}

Ints Op::IntList(std::string_view name, Ints otherwise) const {
  const auto* found = Find<std::vector<int64_t>>(name);
  if (found == nullptr) return otherwise;
  return {found->begin(), found->end()};
}

absl::StatusOr<Ints> Op::IntInput(size_t i) const {
  if (!has_input(i)) return Ints();
  const Tensor& tensor = *known(i);
  const auto read = [&]<typename T>(T) {
    return Ints(tensor.values<T>().begin(), tensor.values<T>().end());
  };
  if (tensor.type() == DataType::kInt64) return read(int64_t{});
  if (tensor.type() == DataType::kInt32) return read(int32_t{});
  return Invalid("expected input ", i, " to be int64 or int32, got ",
                 TypeName(tensor.type()));
}

absl::StatusOr<Ints> Op::IntListOrInput(std::string_view name, size_t i) const {
  if (has_input(i)) return IntInput(i);
  return IntList(name);
}

absl::StatusOr<int64_t> Op::OneInt(size_t i, int64_t otherwise) const {
  if (!has_input(i)) return otherwise;
  INLAY_ASSIGN_OR_RETURN(const Ints values, IntInput(i));
  if (values.size() == 1) return values[0];
  return Invalid("expected input ", i, " to be one number, got shape ",
                 ShapeString(input(i).shape));
}

Value Op::ScalarInput(size_t i, DataType type, double otherwise) {
  if (!has_input(i)) return Scalar(type, otherwise);
  const Value& x = input(i);
  if (x.size() != 1 || x.type != type) {
    Fail(Invalid("expected input ", i, " to be one ", TypeName(type), ", got ",
                 TypeName(x.type), " ", ShapeString(x.shape)));
  }
  return Reshape(*this, x, {});
}

absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank) {
  const auto limit = static_cast<int64_t>(rank);
  if (axis < -limit || axis >= limit) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + limit : axis);
}

absl::StatusOr<Ints> ResolveAxes(IntSpan axes, size_t rank) {
  if (rank > kMaxRank) {
    return Invalid("rank ", rank, " is over the limit of ", kMaxRank);
  }
  Ints resolved;
  for (const int64_t given : axes) {
    INLAY_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (std::ranges::count(resolved, axis) != 0) {
      return Invalid("axis ", axis, " is repeated in ", ShapeString(axes));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Ints AllAxes(size_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t CountBetween(IntSpan shape, size_t begin, size_t end) {
  return ElementCount(shape.subspan(begin, end - begin));
}

absl::Status ExpectRank(const Value& x, int rank, const char* what) {
  if (x.rank() == rank) return absl::OkStatus();
  return Invalid("expected ", what, " of rank ", rank, ", got shape ",
                 ShapeString(x.shape));
}

absl::Status ExpectSameType(const Value& x, const Value& like) {
  if (x.type == like.type) return absl::OkStatus();
  return Invalid("expected an operand of type ", TypeName(like.type), ", got ",
                 TypeName(x.type));
}

}  // namespace inlay
