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
  INLAY_ASSIGN_OR_RETURN(Inputs inputs, TextInputs(flags.texts));
  // A text model may take fewer inputs than it lists, or others, so it is left
  // to say what is missing.
  if (flags.texts.empty() || !flags.inputs.empty()) {
    INLAY_ASSIGN_OR_RETURN(const Inputs files,
                           ReadInputs(model.inputs, flags.inputs));
    inputs.insert(inputs.end(), files.begin(), files.end());
  }
  INLAY_ASSIGN_OR_RETURN(const auto outputs, client.Infer(flags.model, inputs));
  return ReportOutputs(outputs, flags.output_dir);
}

}  // namespace inlay::cli
