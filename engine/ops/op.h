// How an operator is defined, and what its definition can see.
#ifndef ENGINE_OPS_OP_H_
#define ENGINE_OPS_OP_H_

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/lower/builder.h"
#include "engine/lower/movement.h"
#include "engine/tensor/datum.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Op;
struct Interpretation;

// What an operator needs of one input while it is being planned.
enum class Need : uint8_t {
  kShape,          // Only its shape; its values are read on each run.
  kShapeAlone,     // Only its shape; its values are never read.
  kValues,         // Its values, which become part of the plan's key.
  kValuesIfKnown,  // Its values, if they happen to be known.
};

struct OpDef {
  static constexpr int kAnyCount = 1 << 30;

  Need need(size_t input) const;
  // Whether it runs between segments, with no plan.
  bool interpreted() const { return lower == nullptr && expand == nullptr; }

  const char* name;

  // One letter for each input, by its Need: 'x' for kShape, 's' for
  // kShapeAlone, 'v' for kValues, and 'k' for kValuesIfKnown. Those after a '|'
  // are optional, except for an 'X'. A final '+' allows any number more of
  // kShape.
  std::string_view inputs;

  // Every attribute that is implemented, as "name:kind" separated by spaces.
  // The kinds are int, float, string, tensor, ints, floats, strings, graph and
  // other; "!" marks one
  // that is required. A node with any other attribute is refused.
  std::string_view attributes;

  // Checks shapes, and emits the operator's steps. It sets every output.
  absl::Status (*lower)(Op& op) = nullptr;

  int max_outputs = 1;
  bool random = false;  // Whether its results change from run to run.

  // Instead of `lower`: replaces the node, at load, by appending other nodes or
  // by making its outputs constants. This is how an operator whose shape
  // depends on its data becomes one that counts and one that fills.
  absl::Status (*expand)(const Node& node, Graph& graph) = nullptr;
  bool expands_late = false;  // Whether it waits until constants are folded.

  // Instead of either: computes its one output, which need not be a tensor. A
  // branch and a loop have none of the three.
  absl::StatusOr<Datum> (*interpret)(const Interpretation& call) = nullptr;
  // Beside that: what it need do only once, such as compiling a pattern.
  absl::StatusOr<std::shared_ptr<const void>> (*prepare)(const Node& node) =
      nullptr;
};

// The index among `words` of a string attribute, which defaults to the first.
absl::StatusOr<int> ChooseWord(const Node& node, std::string_view name,
                               std::initializer_list<const char*> words);

// One node being lowered. Its inputs and attributes have been checked against
// its OpDef.
class Op : public Builder {
 public:
  struct Argument {
    DataType type;
    const Shape* shape;    // Null if the input is left out.
    const Tensor* values;  // Null unless its Need lets them be seen.
  };

  // Runs the definition. Errors do not name the node.
  static absl::StatusOr<Lowering> Lower(const OpDef& def, const Node& node,
                                        absl::Span<const Argument> arguments,
                                        int64_t memory_limit);

  const std::string& name() const { return node_.op; }
  int opset() const { return node_.opset; }

  absl::Span<const Value> inputs() const { return inputs_; }
  // One that is left out is empty.
  const Value& input(size_t i) const;
  bool has_input(size_t i) const {
    return i < arguments_.size() && arguments_[i].shape != nullptr;
  }
  // The input's values, or null.
  const Tensor* known(size_t i) const {
    return i < arguments_.size() ? arguments_[i].values : nullptr;
  }

  size_t output_count() const { return outputs_.size(); }
  bool has_output(size_t i) const {
    return i < outputs_.size() && node_.outputs[i] != kNoValue;
  }
  // Ignores an output that the node lacks. Returns OK, to end a definition
  // with.
  absl::Status SetOutput(Value value, size_t i = 0);
  absl::Status SetOutputs(absl::Span<const Value> values);

  // Makes the inputs that are 16-bit floats float32. If the first input was
  // one, float32 outputs are then rounded to its type.
  void WidenHalves();

  template <typename T>
  const T* Find(std::string_view name) const {
    return node_.Find<T>(name);
  }
  int64_t Int(std::string_view name, int64_t otherwise = 0) const;
  float Float(std::string_view name, float otherwise) const;
  std::string String(std::string_view name, const char* otherwise) const;
  Ints IntList(std::string_view name, Ints otherwise = {}) const;
  // Which of `words` a string attribute is. The first is its default.
  template <typename Enum = int>
  absl::StatusOr<Enum> Choice(std::string_view name,
                              std::initializer_list<const char*> words) const {
    INLAY_ASSIGN_OR_RETURN(const int index, ChooseWord(node_, name, words));
    return static_cast<Enum>(index);
  }
  // A type's code, or if the attribute is absent or 0, `otherwise`.
  absl::StatusOr<DataType> Type(std::string_view name,
                                DataType otherwise) const;

  // The values of a known input of any type; none if it is left out.
  std::vector<double> RealInput(size_t i) const;
  // The values of a known integer input; none if it is left out.
  absl::StatusOr<Ints> IntInput(size_t i) const;
  // For what moved from an attribute to an input in some opset.
  absl::StatusOr<Ints> IntListOrInput(std::string_view name, size_t i) const;
  // A known integer input of one element, or if it is left out, `otherwise`.
  absl::StatusOr<int64_t> OneInt(size_t i, int64_t otherwise = 0) const;
  // An input of one element as a scalar, or if it is left out, `otherwise`.
  // It must have `type`.
  Value ScalarInput(size_t i, DataType type, double otherwise);

 private:
  Op(const Node& node, absl::Span<const Argument> arguments,
     int64_t memory_limit);

  const Node& node_;
  absl::Span<const Argument> arguments_;
  absl::InlinedVector<Value, 3> inputs_;
  absl::InlinedVector<Value, 1> outputs_;
  DataType output_type_ = DataType::kFloat32;
};

// A definition that takes several steps, computed with one rounding at the end.
template <absl::Status (*kLower)(Op&)>
absl::Status Wide(Op& op) {
  op.WidenHalves();
  return op.ok() ? kLower(op) : op.status();
}

// The values of an int64 or int32 tensor.
absl::StatusOr<Ints> IntegersOf(const Tensor& tensor);

// An axis in [-rank, rank), counted from the front.
absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank);
// The same for several, which must differ.
absl::StatusOr<Ints> ResolveAxes(IntSpan axes, size_t rank);

// 0, 1, ..., rank - 1.
Ints AllAxes(size_t rank);

// The element count of axes [begin, end) of a shape.
int64_t CountBetween(IntSpan shape, size_t begin, size_t end = kMaxRank);

absl::Status ExpectRank(const Value& x, int rank, const char* what);
absl::Status ExpectShape(const Value& x, IntSpan shape, const char* what);
absl::Status ExpectSameType(const Value& x, const Value& like);
// That `parts` differ at most in their lengths along `axis`.
absl::Status CheckJoin(absl::Span<const Value> parts, int axis);

}  // namespace inlay

#endif  // ENGINE_OPS_OP_H_
