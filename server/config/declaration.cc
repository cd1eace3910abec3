// What a config declares to its backend.
#include <algorithm>

#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/config/sections.h"

namespace inlay {
namespace {

template <typename Entry>
DeclaredTensor DeclaredBy(const Entry& entry, bool batched) {
  DeclaredTensor tensor = {.name = entry.name()};
  if (entry.data_type() == inference::TYPE_STRING) {
    tensor.type = DataType::kString;
  } else if (inference::DataType_IsValid(entry.data_type())) {
    tensor.type = TypeFromWireName(
        inference::DataType_Name(entry.data_type()).substr(sizeof("TYPE")));
  }
  if (entry.dims().empty() && !entry.has_reshape()) return tensor;
  // One that is not valid is refused when the signature is bound.
  const absl::StatusOr<Shape> shape =
      WithBatch(batched ? std::optional(Dim::kAny) : std::nullopt,
                entry.has_reshape() ? entry.reshape().shape() : entry.dims());
  if (shape.ok()) tensor.shape = *shape;
  return tensor;
}

}  // namespace

Declaration DeclarationOf(const inference::ModelConfig& config) {
  Declaration declared = {
      .backend = config.has_ensemble_scheduling() ? kEnsembleName
                 : config.backend().empty()       ? config.platform()
                                                  : config.backend(),
      .max_batch = config.max_batch_size()};
  const bool batched = declared.max_batch > 0;
  for (const inference::ModelInput& input : config.input()) {
    declared.inputs.push_back(DeclaredBy(input, batched));
    declared.inputs.back().is_optional = input.optional();
  }
  for (const inference::ModelOutput& output : config.output())
    declared.outputs.push_back(DeclaredBy(output, batched));
  for (const auto& step : config.ensemble_scheduling().step()) {
    // Triton refuses 0, which is what a step that names no version has.
    declared.steps.push_back(
        {.model = step.model_name(),
         .version =
             step.model_version() > 0 ? absl::StrCat(step.model_version()) : "",
         .inputs = {step.input_map().begin(), step.input_map().end()},
         .outputs = {step.output_map().begin(), step.output_map().end()}});
  }
  return declared;
}

}  // namespace inlay
