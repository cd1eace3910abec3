// What the operators that multiply matrices have in common.
#ifndef ENGINE_OPS_PRODUCT_H_
#define ENGINE_OPS_PRODUCT_H_

#include "engine/ops/op.h"

namespace inlay {

// Input i in float32, which products are computed in. It must have the first
// input's type, which is float32 or a 16-bit float, unless it was widened at
// load.
Value ProductOperand(Op& op, size_t i);

}  // namespace inlay

#endif  // ENGINE_OPS_PRODUCT_H_
