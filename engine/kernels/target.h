// The SIMD target that the kernels use, and the state that they need.
#ifndef ENGINE_KERNELS_TARGET_H_
#define ENGINE_KERNELS_TARGET_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace inlay {

// On one core, roughly.
inline constexpr int64_t kMultipliesPerNanosecond = 48;

// A CPU that has one of these has those of its architecture before it, except
// that AVX-512 does not bring AVX-VNNI. Highway compiles each family as one,
// and the kernels that use dot products of 8-bit integers or of bfloat16 ask
// for them.
enum class Target : uint8_t {
  kPortable,
  kNeon,
  kNeonDot,
  kNeonI8mm,
  kSse4,
  kAvx2,
  kAvxVnni,
  kAvx512Core,
  kAvx512Vnni,
  kAvx512Bf16,
};

const char* TargetName(Target target);  // "AVX2", "AVX-512-VNNI", ...
// The same, but "AVX-512", "AVX2" or "NEON" for all its kinds.
const char* TargetFamily(Target target);

// Those that this CPU has, best first.
absl::Span<const Target> SupportedTargets();

// The one in use: the CPU's best, unless it has been limited.
Target CurrentTarget();

// Keeps the kernels to this target or below. Call it while none runs and no
// weights are packed, since the targets' layouts differ.
void LimitTarget(Target limit);

// By its name in any letter case. "AVX-512" stands for the best of its family.
absl::StatusOr<Target> ParseTarget(absl::string_view name);

// Denormals are the floats nearer to zero than 2^-126. Arithmetic follows IEEE
// and keeps them, except that the sums of a product or convolution flush them
// to zero: there they can slow Intel's multiplier thirtyfold.
enum class Denormals : uint8_t { kKeep, kFlush };

// While alive, sets how this thread treats them, whatever its owner had set.
// A change stalls the pipeline, so wrap many tiles in one scope.
class DenormalScope {
 public:
  explicit DenormalScope(Denormals mode);
  ~DenormalScope();
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;

 private:
  uint32_t saved_;
  bool changed_;
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_TARGET_H_
