// Reductions over any axes, for the operators that are built on them.
#ifndef ENGINE_OPS_REDUCTION_H_
#define ENGINE_OPS_REDUCTION_H_

#include "engine/ops/op.h"

namespace inlay {

// `axes` are resolved, and stay in the result with extent 1. Reducing nothing
// gives the operation's identity.
Value ReduceAxes(Op& op, ReduceOp reduce, const Value& x, IntSpan axes);
Value MeanOver(Op& op, const Value& x, IntSpan axes);

}  // namespace inlay

#endif  // ENGINE_OPS_REDUCTION_H_
