// What the operators that multiply matrices have in common.
#ifndef ENGINE_OPS_PRODUCT_H_
#define ENGINE_OPS_PRODUCT_H_

#include "engine/ops/op.h"

namespace inlay {

// Input i in float32, which products are computed in. It must have the first
// input's type, and that must be float32 or a 16-bit float.
Value ProductOperand(Op& op, size_t i);

}  // namespace inlay

#endif  // ENGINE_OPS_PRODUCT_H_
