#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "engine/tensor/status.h"
#include "inlay/client.h"

namespace inlay::cli {

namespace {

// An image classifier's export describes its tensors, but takes a file too.
std::vector<TensorSpec> InputsFor(const InferFlags& flags,
                                  const ModelInfo& model) {
  if (flags.inputs.size() == 1 && flags.inputs[0].starts_with("image=") &&
      model.inputs.size() == 1 && model.inputs[0].name == kPixelInput)
    return {{"image", DataType::kString}};
  return model.inputs;
}

}  // namespace

absl::Status Infer(const InferFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const Client client, MakeClient(flags.remote));
  INLAY_ASSIGN_OR_RETURN(const ModelInfo model,
                         client.DescribeModel(flags.model));
  INLAY_ASSIGN_OR_RETURN(Inputs inputs, TextInputs(model.inputs, flags.texts));
  // A text model may take fewer inputs than it lists, or others, so it is left
  // to say what is missing.
  if (flags.texts.empty() || !flags.inputs.empty()) {
    INLAY_ASSIGN_OR_RETURN(const Inputs files,
                           ReadInputs(InputsFor(flags, model), flags.inputs));
    inputs.insert(inputs.end(), files.begin(), files.end());
  }
  INLAY_ASSIGN_OR_RETURN(const auto outputs, client.Infer(flags.model, inputs));
  return ReportOutputs(outputs, model.outputs, flags.output_dir);
}

}  // namespace inlay::cli
