// The SIMD target that the kernels use, and the state that they need.
#ifndef ENGINE_KERNELS_TARGET_H_
#define ENGINE_KERNELS_TARGET_H_

#include <cstdint>

#include "absl/status/status.h"

namespace inlay {

// "AVX-512", "AVX2", "SSE4", "NEON" or "portable".
const char* TargetName();

// Keeps the kernels to the target of this name, in any letter case, or below.
// Call it before any weights are packed, since the targets' layouts differ.
absl::Status LimitTarget(absl::string_view name);

// Whether the CPU has AVX-512's dot products of bytes, and of bfloat16.
bool HasVnni();
bool HasBFloat16();

// While alive, makes this thread treat denormal floats as zero. They can slow a
// product thirtyfold, and every thread must agree on them for an answer's bits
// to be reproducible.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint32_t saved_;
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_TARGET_H_
