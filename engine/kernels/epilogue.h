// What a product or a depthwise window does to its sums before storing them.
#ifndef ENGINE_KERNELS_EPILOGUE_H_
#define ENGINE_KERNELS_EPILOGUE_H_

#include <limits>

#include "engine/kernels/elementwise.h"

namespace inlay {

// activation(clamp(sum * scale / divisor + bias + residual, low, high)), each
// step rounded on its own. The bias and residual come with the kernel's other
// operands.
struct Epilogue {
  bool clamps() const { return low != -kInfinity || high != kInfinity; }
  bool operator==(const Epilogue&) const = default;

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float scale = 1;
  float low = -kInfinity;
  float high = kInfinity;
  float divisor = 1;
  ElementKernel activation = nullptr;  // Of one float32 operand, or null.
};

}  // namespace inlay

#endif  // ENGINE_KERNELS_EPILOGUE_H_
