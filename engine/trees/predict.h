// Runs rows through a forest. Each row's values are combined in the order of
// the trees, so its result has the same bits in any batch and on any threads.
#ifndef ENGINE_TREES_PREDICT_H_
#define ENGINE_TREES_PREDICT_H_

#include <cstddef>
#include <cstdint>

#include "engine/kernels/routine.h"
#include "engine/trees/layout.h"

namespace inlay {

// The routine's inputs are [rows, width] and the forest's bytes. Its outputs
// are [rows, targets], and ScratchKeys of int32. The types are float32 or
// float64.
struct Prediction {
  int64_t ScratchKeys() const;
  Routine MakeRoutine() const;

  ForestSizes sizes;
  int64_t rows;
  int64_t width;
  DataType row_type;
  DataType sum_type;
};

}  // namespace inlay

#endif  // ENGINE_TREES_PREDICT_H_
