#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "engine/tensor/status.h"
#include "inlay/client.h"

namespace inlay::cli {

absl::Status Infer(const InferFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const Client client, MakeClient(flags.remote));
  INLAY_ASSIGN_OR_RETURN(const ModelInfo model,
                         client.DescribeModel(flags.model));
  INLAY_ASSIGN_OR_RETURN(const auto inputs,
                         ReadInputs(model.inputs, flags.inputs));
  INLAY_ASSIGN_OR_RETURN(const auto outputs, client.Infer(flags.model, inputs));
  return ReportOutputs(outputs, flags.output_dir);
}

}  // namespace inlay::cli
