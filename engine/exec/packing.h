// Rearranging constants into the order that a kernel reads.
#ifndef ENGINE_EXEC_PACKING_H_
#define ENGINE_EXEC_PACKING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/geometry/view.h"
#include "inlay/tensor.h"

namespace inlay {

// The elements of `view`, in order if `columns` is 0. Otherwise they are
// float32 matrices of `depth` by `columns`, each stored in the panels of
// GemmLayout, and the view must split into matrices, and into rows that are one
// axis each.
struct Packing {
  View view;
  int64_t depth = 0;
  int64_t columns = 0;
  // Whether the one matrix is 9 taps deep, which in each panel become the
  // points of Winograd's transform. Such a packing cannot be undone.
  bool winograd = false;

  bool operator==(const Packing&) const = default;
};

// The floats that one packed matrix takes.
int64_t PackedMatrixSize(int64_t depth, int64_t columns);

// The elements that Pack returns.
int64_t PackedSize(const Packing& packing);

absl::StatusOr<Tensor> Pack(const Tensor& source, const Packing& packing);

// Writes back the elements of `source` that Pack read.
void Unpack(const Tensor& packed, const Packing& packing, Tensor& source);

}  // namespace inlay

#endif  // ENGINE_EXEC_PACKING_H_
