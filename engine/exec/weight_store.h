// One model's large constants, in the forms that its plans read.
#ifndef ENGINE_EXEC_WEIGHT_STORE_H_
#define ENGINE_EXEC_WEIGHT_STORE_H_

#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/exec/packing.h"
#include "engine/tensor/tensor.h"

namespace inlay {

using WeightId = int;

// Each packing of a constant is built once and shared by every plan. Building
// it releases the constant's source bytes, unless a plan reads those; if one
// asks for them later, they are recovered from the packing.
//
// Thread-safe, except for Add.
class WeightStore {
 public:
  WeightId Add(Tensor constant);

  // The constant as it was added.
  absl::StatusOr<Tensor> Source(WeightId id);

  // `packing` must read each of the constant's elements exactly once. That
  // keeps the source recoverable, and the number of packings small.
  absl::StatusOr<Tensor> Packed(WeightId id, const Packing& packing);

 private:
  struct Form {
    Packing packing;
    Tensor data;
  };
  struct Weight {
    DataType type;
    Shape shape;
    std::optional<Tensor> source;
    bool source_in_use = false;
    std::vector<Form> forms;
  };

  static absl::StatusOr<Tensor> Recover(const Weight& weight);

  std::mutex mutex_;
  std::vector<Weight> weights_;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_WEIGHT_STORE_H_
