#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "engine/session.h"
#include "engine/tensor/status.h"

namespace inlay::cli {

absl::Status Run(const RunFlags& flags) {
  Runtime runtime({.threads = flags.local.threads});
  INLAY_ASSIGN_OR_RETURN(const auto session, LoadLocal(flags.local, runtime));
  INLAY_ASSIGN_OR_RETURN(const auto inputs,
                         ReadInputs(session->inputs(), flags.local.inputs));
  INLAY_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, session->Run(inputs));
  std::vector<NamedTensor> outputs;
  outputs.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    outputs.push_back({session->outputs()[i].name, std::move(tensors[i])});
  }
  return ReportOutputs(outputs, session->outputs(), flags.output_dir);
}

}  // namespace inlay::cli
