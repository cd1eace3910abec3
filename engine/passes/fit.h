// Which views each kernel can read and write through.
#ifndef ENGINE_PASSES_FIT_H_
#define ENGINE_PASSES_FIT_H_

#include <cstddef>
#include <cstdint>

#include "engine/lower/program.h"

namespace inlay {

// Whether the step's kernel can take `operand` as input number `index`, given
// its outputs and its earlier inputs. A dense operand always fits.
bool InputFits(const Program& program, const Step& step, size_t index,
               const Operand& operand);

bool OutputsFit(const Step& step);

// Whether all of the step's operands fit.
bool Fits(const Program& program, const Step& step);

// Whether the operand reads each element of a weight exactly once, so that the
// weight store can hold it in the order that a kernel wants.
bool IsWholeWeight(const Program& program, const Operand& operand);

// When a product's weights are put in its kernel's panels. A pass may choose
// another format or algorithm for them only if that is kWhilePlanning.
enum class PackingTime : uint8_t { kAtLoad, kWhilePlanning, kOnEachRun };
PackingTime PackingTimeOf(const Program& program, const Step& product);

}  // namespace inlay

#endif  // ENGINE_PASSES_FIT_H_
