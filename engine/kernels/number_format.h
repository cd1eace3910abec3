// The kinds of number that a product, a window or attention computes with.
#ifndef ENGINE_KERNELS_NUMBER_FORMAT_H_
#define ENGINE_KERNELS_NUMBER_FORMAT_H_

#include <cstdint>

namespace inlay {

enum class NumberFormat : uint8_t {
  kFloat32,
  // The same, bit for bit, with weights that are kept as float16 because that
  // loses nothing.
  kFloat16Weights,
  // Floats, rounded to bfloat16 on the way in. Sums are float32.
  kBFloat16,
  // Floats, quantised on the way in: each row and each column of weights by its
  // own range. Sums are int32, and are scaled back to floats.
  kDynamicInt8,
  // Operands that are int8 or uint8 already, as in a quantised file. Sums are
  // int32, and exact.
  kInt8,
  // Float32, from weights that are kept as bfloat16, or quantised by blocks.
  kBFloat16Weights,
  kInt4Weights,
  kInt8Weights,
  // Weights that are quantised by blocks, and rows of floats that are quantised
  // likewise, to 8 bits, on the way in. Each block's sum is exact.
  kInt4Blocks,
  kInt8Blocks,
};

// As in a kernel's name and in a plan's description.
constexpr const char* FormatName(NumberFormat format) {
  switch (format) {
    case NumberFormat::kFloat32:
      return "f32";
    case NumberFormat::kFloat16Weights:
      return "f32 from f16 weights";
    case NumberFormat::kBFloat16:
      return "bf16";
    case NumberFormat::kDynamicInt8:
      return "dynamic int8";
    case NumberFormat::kInt8:
      return "int8";
    case NumberFormat::kBFloat16Weights:
      return "f32 from bf16 weights";
    case NumberFormat::kInt4Weights:
      return "f32 from 4-bit weights";
    case NumberFormat::kInt8Weights:
      return "f32 from 8-bit weights";
    case NumberFormat::kInt4Blocks:
      return "int8 by 4-bit blocks";
    case NumberFormat::kInt8Blocks:
      return "int8 by 8-bit blocks";
  }
  return "";
}

}  // namespace inlay

#endif  // ENGINE_KERNELS_NUMBER_FORMAT_H_
