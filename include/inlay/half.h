// The two 16-bit floating-point types. They are for storage: arithmetic
// converts to float.
#ifndef INLAY_HALF_H_
#define INLAY_HALF_H_

#include <bit>
#include <cmath>
#include <cstdint>

namespace inlay {

// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
struct Float16 {
  Float16() = default;

  explicit Float16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    uint32_t result = 0;
    if (magnitude > 0x7F800000U) {  // NaN
      result = 0x7E00;
    } else if (magnitude >= 0x477FF000U) {  // 65520 and up round to infinity
      result = 0x7C00;
    } else if (magnitude < 0x38800000U) {  // below 2^-14: multiples of 2^-24
      result = static_cast<uint32_t>(std::nearbyint(std::abs(value) * 0x1p24F));
    } else {
      const uint32_t rebiased = magnitude - ((127U - 15U) << 23);
      result = (rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(((word >> 16) & 0x8000U) | result);
  }

  explicit operator float() const {
    const uint32_t exponent = (bits >> 10) & 0x1FU;
    const uint32_t fraction = bits & 0x3FFU;
    const uint32_t wide_exponent = exponent == 31 ? 255 : exponent + 127 - 15;
    const float magnitude =
        exponent == 0
            ? static_cast<float>(fraction) * 0x1p-24F
            : std::bit_cast<float>((wide_exponent << 23) | (fraction << 13));
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }

  uint16_t bits;
};

// The upper half of a float. Conversion rounds to nearest, ties to even.
struct BFloat16 {
  BFloat16() = default;

  explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>(
        std::isnan(value) ? (word >> 16) | 0x40U
                          : (word + 0x7FFFU + ((word >> 16) & 1U)) >> 16);
  }

  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

  uint16_t bits;
};

}  // namespace inlay

#endif  // INLAY_HALF_H_
