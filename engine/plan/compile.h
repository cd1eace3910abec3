// From a linked program to a plan.
#ifndef ENGINE_PLAN_COMPILE_H_
#define ENGINE_PLAN_COMPILE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/exec/weight_store.h"
#include "engine/lower/program.h"
#include "engine/plan/plan.h"

namespace inlay {

// Fails if the arena and the outputs together would pass `memory_limit`.
// `weights` may be null if the program has none.
absl::StatusOr<Plan> Compile(Program program, WeightStore* weights,
                             int64_t memory_limit);

}  // namespace inlay

#endif  // ENGINE_PLAN_COMPILE_H_
