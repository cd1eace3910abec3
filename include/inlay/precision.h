// How exactly a float model's products are computed.
#ifndef INLAY_PRECISION_H_
#define INLAY_PRECISION_H_

#include <cstdint>

namespace inlay {

enum class Precision : uint8_t {
  kFloat32,
  // Both sides are rounded to bfloat16, and summed in float32. It needs
  // AVX512-BF16; without that, it is kFloat32.
  kBFloat16,
  // Weights are rounded to 8 bits with a scale for each column, and their input
  // with one for each row. A language model's have one for each 32 numbers.
  kInt8,
  // The weights of matrix products are rounded to 4 bits, and their input to 8,
  // with a scale for each 32 numbers. Convolutions are as under kInt8.
  kInt4,
};

// "f32", "bf16", "int8" or "int4".
constexpr const char* PrecisionName(Precision precision) {
  if (precision == Precision::kFloat32) return "f32";
  if (precision == Precision::kInt4) return "int4";
  return precision == Precision::kBFloat16 ? "bf16" : "int8";
}

}  // namespace inlay

#endif  // INLAY_PRECISION_H_
