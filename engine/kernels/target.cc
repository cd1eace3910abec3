#include "engine/kernels/target.h"

#include "hwy/targets.h"

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace inlay {
namespace {

#if HWY_ARCH_X86
constexpr uint32_t kFlushBits = 0x8040;  // MXCSR's FTZ and DAZ.
uint32_t GetControl() { return _mm_getcsr(); }
void SetControl(uint32_t bits) { _mm_setcsr(bits); }
#else
constexpr uint32_t kFlushBits = 1U << 24;  // FPCR's FZ, on arm64.
uint32_t GetControl() { return __builtin_aarch64_get_fpcr(); }
void SetControl(uint32_t bits) { __builtin_aarch64_set_fpcr(bits); }
#endif

}  // namespace

const char* TargetName() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  switch (targets & -targets) {  // The lowest bit is the best target.
    case HWY_AVX3:
      return "AVX-512";
    case HWY_AVX2:
      return "AVX2";
    case HWY_SSE4:
      return "SSE4";
    case HWY_NEON:
      return "NEON";
    default:
      return "portable";
  }
}

// Writing the control register stalls the pipeline, so nested uses skip it.
FlushDenormals::FlushDenormals() : saved_(GetControl()) {
  if ((saved_ & kFlushBits) != kFlushBits) SetControl(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if ((saved_ & kFlushBits) != kFlushBits) SetControl(saved_);
}

}  // namespace inlay
