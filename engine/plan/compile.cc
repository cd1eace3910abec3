#include "engine/plan/compile.h"

#include "engine/fuse/fuse.h"
#include "engine/lower/builder.h"
#include "engine/lower/movement.h"
#include "engine/plan/passes.h"
#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<Plan> Compile(Program program, WeightStore* weights,
                             int64_t memory_limit) {
  Fuse(program);
  INLAY_RETURN_IF_ERROR(ResolveViews(program, weights));
  ChooseDestinations(program);
  INLAY_ASSIGN_OR_RETURN(Plan plan, Emit(program, weights));

  plan.run_bytes = plan.arena_bytes;
  for (const auto& [type, shape] : plan.outputs) {
    plan.run_bytes =
        AddSizes(plan.run_bytes, ElementCount(shape) * SizeOf(type));
  }
  if (plan.run_bytes > memory_limit) {
    return OverMemoryLimit("the request", plan.run_bytes, memory_limit);
  }
  return plan;
}

}  // namespace inlay
