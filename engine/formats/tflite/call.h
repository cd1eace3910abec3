// One TFLite operator, being written as nodes.
#ifndef ENGINE_FORMATS_TFLITE_CALL_H_
#define ENGINE_FORMATS_TFLITE_CALL_H_

#include <string>
#include <vector>

#include "engine/formats/tflite/tensors.h"
#include "engine/graph/expansion.h"

namespace inlay::tflite {

class Call;

// The tensors of one use of a subgraph. The first error sticks, and values are
// then placeholders.
class Scope {
 public:
  Scope(File& file, const Subgraph& source, Graph& graph, absl::Status& status)
      : file_(file), source_(source), graph_(graph), status_(status) {}

  const TensorInfo* Info(int64_t tensor);
  ValueId Find(int64_t tensor);
  void Define(int64_t tensor, ValueId value) { values_[tensor] = value; }

 private:
  friend class Call;

  File& file_;
  const Subgraph& source_;
  Graph& graph_;
  absl::Status& status_;
  std::map<int64_t, ValueId> values_;
  std::map<int64_t, std::pair<const Operator*, const Node*>> producers_;
};

// Quantised tensors are computed as the real numbers that they stand for: `in`
// turns them into those, and `Set` turns them back.
class Call : public Expansion {
 public:
  // `label` has the operator's name and position, and lasts as long as the
  // scope.
  Call(Scope& scope, const Operator& source, const Node& label)
      : Expansion(scope.graph_, label),
        scope_(scope),
        source_(source),
        label_(label) {}

  const std::string& name() const { return label_.op; }
  void Fail(const absl::Status& error) { scope_.status_.Update(error); }

  template <typename T>
  const T& options() const {
    return TableOr<T>(source_.options_type() == OptionsTraits<T>::enum_value
                          ? source_.options()
                          : nullptr);
  }

  size_t input_count() const { return CountOf(source_.inputs()); }
  size_t output_count() const { return CountOf(source_.outputs()); }

  // kNoValue for an input that is left out.
  ValueId stored(size_t i);
  ValueId in(size_t i);
  std::vector<ValueId> all();

  // A complex input has its two parts on one more axis, so only the operators
  // that know of those may read it. `parts` fails for any other input.
  bool is_complex(size_t i);
  ValueId parts(size_t i);

  // What the file declares.
  std::vector<int64_t> shape(size_t i);
  int64_t output_type(size_t i = 0);
  bool is_variable(size_t i);

  // The integers of an input that must be a constant; the one integer of such.
  std::vector<int64_t> Integers(size_t i);
  int64_t Integer(size_t i);
  bool is_constant(size_t i) {
    return scope_.graph_.constant(stored(i)) != nullptr;
  }

  // The operator that makes an input, if it has one of these names.
  std::optional<Call> Producer(size_t i,
                               std::initializer_list<std::string_view> names);

  // A number of the same type as `like`.
  ValueId Number(float number, ValueId like);
  ValueId Activated(ValueId x, Activation activation);

  void Set(ValueId value, size_t i = 0);
  void SetAll(const std::vector<ValueId>& values);
  void SetStored(ValueId value, size_t i);
  void SetParts(ValueId value);

 private:
  int64_t InputTensor(size_t i) const {
    return i < input_count() ? source_.inputs()->Get(i) : -1;
  }
  const TensorInfo* OutputInfo(size_t i);
  void Define(ValueId value, size_t i, bool complex);
  ValueId Convert(const char* op, ValueId value, const TensorInfo* tensor,
                  Attributes attributes);

  Scope& scope_;
  const Operator& source_;
  const Node& label_;
};

struct Translation {
  const char* name;
  void (*write)(Call& call);
};

absl::Span<const Translation> ArithmeticTranslations();
absl::Span<const Translation> LayerTranslations();
absl::Span<const Translation> MovementTranslations();
absl::Span<const Translation> SignalTranslations();

// For an operator that the engine has, with the same inputs.
template <Word kOp>
void As(Call& call) {
  call.Set(call.Add(kOp.text, call.all()));
}

}  // namespace inlay::tflite

#endif  // ENGINE_FORMATS_TFLITE_CALL_H_
