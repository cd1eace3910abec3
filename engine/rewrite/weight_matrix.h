// A constant matrix of weights as a file stores it, and its packing.
#ifndef ENGINE_REWRITE_WEIGHT_MATRIX_H_
#define ENGINE_REWRITE_WEIGHT_MATRIX_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/kernels/gemm/gemm.h"
#include "inlay/tensor.h"

namespace inlay {

struct WeightMatrix {
  // A matrix whose rows are the weights' columns.
  struct Part {
    // Whether it has just that many numbers.
    bool Holds(int64_t rows) const;
    // Reads as many as fit `to`, from the start of a row.
    void Read(int64_t row, absl::Span<float> to) const;

    const Tensor* tensor = nullptr;
    int64_t length = 0;  // Of a row.
    // If it is uint8, its numbers may share bytes, low bits first. Each row is
    // whole bytes.
    int64_t bits = 8;
    bool is_transposed = false;  // Only with whole elements.
  };

  bool is_quantized() const { return scales.tensor != nullptr; }
  // Whether its parts agree, and its blocks are whole ones of the kernels'.
  bool CanBePacked() const;
  // If it is quantised: what makes all its levels and zero points fit 4 bits,
  // if anything does.
  std::optional<int> NibbleOffset() const;

  // `offset` is added to levels and zero points.
  absl::StatusOr<Tensor> Pack(const GemmKernel& kernel, int offset) const;

  int64_t depth = 0;
  int64_t columns = 0;
  Part values;  // Floats, or levels. A row may be longer than the depth.

  // If they are levels, each `block` of them has a scale and a zero point.
  int64_t block = 0;
  Part scales = {};
  Part zeros = {};  // It may have no tensor, and then all are `usual_zero`.
  int usual_zero = 0;
};

}  // namespace inlay

#endif  // ENGINE_REWRITE_WEIGHT_MATRIX_H_
