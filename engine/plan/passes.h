// The planning passes that follow fusion, in their order.
#ifndef ENGINE_PLAN_PASSES_H_
#define ENGINE_PLAN_PASSES_H_

#include "absl/status/statusor.h"
#include "engine/exec/weight_store.h"
#include "engine/lower/program.h"
#include "engine/plan/plan.h"

namespace inlay {

// Makes each step read through the virtual tensors before it, or failing that,
// has them copied. Afterwards every operand fits its kernel, and every Move
// that is left is a real copy, with a reason.
absl::Status ResolveViews(Program& program, WeightStore* weights);

// Where a copy would move a whole tensor, makes that tensor live in its
// destination instead, so that its producer writes there and the copy goes.
void ChooseDestinations(Program& program);

// Turns steps into commands, and places their buffers by lifetime.
absl::StatusOr<Plan> Emit(const Program& program, WeightStore* weights);

}  // namespace inlay

#endif  // ENGINE_PLAN_PASSES_H_
