// What one operator becomes, for given input shapes.
#ifndef ENGINE_LOWER_LOWERING_H_
#define ENGINE_LOWER_LOWERING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/lower/step.h"
#include "inlay/tensor.h"

namespace inlay {

// A shaped tensor, as operators see one. `at` lists its elements in row-major
// order; if there are none, it names no tensor.
struct Value {
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }

  DataType type = DataType::kFloat32;
  Shape shape;
  Operand at;
};

// It knows nothing of buffers or of neighbouring operators, so it can be
// cached. Tensors are numbered from 0: first the operator's inputs, each as if
// it were dense, and then `locals`.
struct Lowering {
  struct Local {
    DataType type;
    int64_t size;
    std::optional<Tensor> constant;  // If none, one of `steps` writes it.
  };

  int input_count = 0;
  std::vector<Local> locals;
  std::vector<Step> steps;
  absl::InlinedVector<Value, 1> outputs;
};

}  // namespace inlay

#endif  // ENGINE_LOWER_LOWERING_H_
