// Joins operators' lowerings into one program.
#ifndef ENGINE_PLAN_LINK_H_
#define ENGINE_PLAN_LINK_H_

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "engine/lower/lowering.h"
#include "engine/lower/program.h"

namespace inlay {

using Operands = absl::InlinedVector<Operand, 4>;

// Appends the steps of `lowering`, which must outlive the program, and returns
// where its outputs are. `inputs` says where its inputs are.
//
// Views compose on the way, so an operator that only rearranges leaves no step.
// Each element-wise or assembled result takes the memory order of its main
// input, which is all that keeps a network channels-last between convolutions.
Operands Link(const Lowering& lowering, Operands inputs, int node,
              Program& program);

// Makes `value` the program's next output.
void AddOutput(const Value& value, int node, Program& program);

// All of a constant, which must outlive the program.
Operand AddConstant(const Tensor& constant, Program& program);

}  // namespace inlay

#endif  // ENGINE_PLAN_LINK_H_
