#include "engine/lower/program.h"

#include <algorithm>

namespace inlay {

void Program::RemoveDeadSteps() {
  std::vector<bool> read(tensors.size());
  const auto is_wanted = [&](const Operand& output) {
    return output.present() && (read[output.tensor] ||
                                tensors[output.tensor].home == Home::kOutput);
  };
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->removed()) continue;
    if (std::ranges::none_of(step->outputs, is_wanted)) {
      step->Remove();
      continue;
    }
    for (const Operand& input : step->inputs) {
      if (input.present()) read[input.tensor] = true;
    }
  }
}

}  // namespace inlay
