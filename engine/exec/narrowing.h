// What a product or a window has besides, when its numbers are narrower than
// float32.
#ifndef ENGINE_EXEC_NARROWING_H_
#define ENGINE_EXEC_NARROWING_H_

#include <cstdint>

#include "engine/exec/frame.h"
#include "engine/kernels/narrow_gemm.h"

namespace inlay {

struct Narrowing {
  // Where each matrix's values start. It may be absent.
  struct Columns {
    Access starts;
    bool repeats = false;
  };

  ColumnTerms TermsOf(const Frame& frame, const Access& bias,
                      int64_t matrix) const {
    const auto find = [&](const Access& starts, int size) -> const std::byte* {
      return starts.buffer == kNoBuffer
                 ? nullptr
                 : frame.data(starts.buffer) + starts.view.At(matrix) * size;
    };
    return {weight_type,
            {find(weight_zero.starts, 1), weight_zero.repeats},
            {find(sum_bias.starts, sizeof(int32_t)), sum_bias.repeats},
            {find(scale.starts, sizeof(float)), scale.repeats},
            reinterpret_cast<const float*>(find(bias, sizeof(float)))};
  }

  int32_t RowZero(const Frame& frame) const {
    if (row_zero.buffer == kNoBuffer) return 0;
    return ByteValue(
        row_type, frame.data<uint8_t>(row_zero.buffer)[row_zero.view.offset()]);
  }

  Arithmetic arithmetic;
  DataType row_type = DataType::kFloat32;
  DataType weight_type = DataType::kFloat32;
  Landing landing = {DataType::kFloat32};

  // Only for kIntegers.
  Columns weight_zero;
  Columns sum_bias;
  Columns scale;
  Access row_zero;  // One value each, which may be the request's own.
  Access row_scale;
};

}  // namespace inlay

#endif  // ENGINE_EXEC_NARROWING_H_
