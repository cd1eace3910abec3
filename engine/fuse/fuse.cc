#include "engine/fuse/fuse.h"

#include <algorithm>
#include <initializer_list>

#include "engine/fuse/fusions.h"

namespace inlay {
namespace {

using Fusion = void (*)(const Dataflow& flow, Step& step);

template <typename Kind = MapStep>
void Apply(Program& program, const Dataflow& flow,
           std::initializer_list<Fusion> fusions) {
  for (Step& step : program.steps) {
    for (const Fusion fusion : fusions) {
      if (step.As<Kind>() != nullptr) fusion(flow, step);
    }
  }
}

}  // namespace

// Chains come last, since the others look for Maps of one instruction.
void Fuse(Program& program) {
  const Dataflow written(program);
  Apply<MatMulStep>(program, written, {RecogniseAttention});
  Apply(program, written,
        {RecogniseLayerNorm, RecogniseRmsNorm, RecogniseGelu, RecogniseSilu});
  program.RemoveDeadSteps();
  const Dataflow flow(program);
  Apply(program, flow, {FuseIntoLanding, FuseIntoEpilogue, FuseIntoLayerNorm});
  if (std::ranges::none_of(program.steps, IsOnBytes))
    return Apply(program, flow, {FuseMapChain});
  // Landings read past some producers, which changes the counts of reads.
  program.RemoveDeadSteps();
  Apply(program, Dataflow(program), {FuseMapChain});
}

}  // namespace inlay
