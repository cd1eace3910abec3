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
  // with one for each row.
  kInt8,
};

// "f32", "bf16" or "int8".
constexpr const char* PrecisionName(Precision precision) {
  if (precision == Precision::kFloat32) return "f32";
  return precision == Precision::kBFloat16 ? "bf16" : "int8";
}

}  // namespace inlay

#endif  // INLAY_PRECISION_H_
