// What becomes of the sums of a product or a window on narrow numbers. In
// order:
//
//   an int32 for each column is added;
//   they become floats, times a scale for each column and one for each row;
//   a bias is added;
//   they are rounded to the steps of a byte, and stay floats;
//   a residual of floats or of bytes is added;
//   they are clamped, and then either activated or stored as bytes.
//
// Each stage is optional, and they may be stored after the first.
#ifndef ENGINE_KERNELS_LANDING_H_
#define ENGINE_KERNELS_LANDING_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "engine/kernels/epilogue.h"
#include "engine/tensor/types.h"

namespace inlay {

// Adding it rounds a small float to the even integer, whose low bits it leaves.
inline constexpr float kToInteger = 0x1.8p23F;

// Whether it can be combined with two others, and stay in a float's range.
constexpr bool IsOrdinaryScale(float scale) {
  const float size = scale < 0 ? -scale : scale;
  return size >= 0x1p-50F && size <= 0x1p30F;
}

// A byte q stands for (q - zero) * scale, and q - zero is from `low` to `high`.
struct ByteScale {
  bool operator==(const ByteScale&) const = default;

  float scale = 1;
  int32_t zero = 0;
  float low = 0;
  float high = 0;
};

// The stages that need no operand. An Epilogue has the clamp and the
// activation.
struct Landing {
  bool operator==(const Landing&) const = default;

  DataType type = DataType::kInt32;  // Or float32, or a byte.
  ByteScale stored;                  // If it is a byte.
  std::optional<ByteScale> rounding;
  DataType residual_type = DataType::kFloat32;
  ByteScale residual;  // If that is a byte.
};

// One value for each column, or if it repeats, for all. Null if it is absent.
struct PerColumn {
  bool operator==(const PerColumn&) const = default;

  const void* data = nullptr;
  bool repeats = false;
};

// The operands that are the same for every row, from the first column on.
struct ColumnTerms {
  bool operator==(const ColumnTerms&) const = default;

  DataType weight_type;
  PerColumn weight_zero;  // Of that type.
  PerColumn sum_bias;     // int32.
  PerColumn scale;
  const float* bias;
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_LANDING_H_
