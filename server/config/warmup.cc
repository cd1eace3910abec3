// A config's model_warmup.
#include <algorithm>
#include <random>

#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "server/config/sections.h"
#include "server/names.h"

namespace inlay {
namespace {

// Floats are from 0 to 1, and the rest are 0 or 1, which suits ids and masks.
void Randomize(Tensor& tensor) {
  std::minstd_rand engine;
  std::uniform_real_distribution<float> unit;
  VisitType(tensor.type(), [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.size(), [&] {
      return static_cast<T>(IsFloat(tensor.type())
                                ? unit(engine)
                                : static_cast<float>(engine() % 2));
    });
  });
}

}  // namespace

// It runs once, whatever its count: there is only a plan to build.
absl::Status WarmUp(const inference::ModelWarmup& sample,
                    const std::string& folder, const Model& model) {
  const Ports& ports = model.ports;
  const auto& rules = model.sequence_rules;
  std::vector<NamedTensor> supplied;
  if (rules) {
    supplied = rules->InitialState();
    INLAY_RETURN_IF_ERROR(rules->AddControls({uint64_t{1}, true}, supplied));
  }
  std::optional<int64_t> batch;
  if (ports.batched)
    batch = rules ? 1 : std::max<int64_t>(sample.batch_size(), 1);
  std::vector<NamedTensor> inputs;
  for (const auto& [name, input] : sample.inputs()) {
    if (std::ranges::count(supplied, name, &NamedTensor::name) != 0) continue;
    INLAY_ASSIGN_OR_RETURN(const size_t port,
                           FindTensor(ports.inputs.specs, name, "input"));
    const TensorSpec& spec = ports.inputs.specs[port];
    INLAY_RETURN_IF_ERROR(CheckType(input.data_type(), spec));
    INLAY_ASSIGN_OR_RETURN(const Shape shape, WithBatch(batch, input.dims()));
    INLAY_ASSIGN_OR_RETURN(Tensor tensor,
                           SampleTensor(spec.type, shape, folder + "/warmup",
                                        input.input_data_file()));
    if (input.random_data()) Randomize(tensor);
    inputs.push_back({name, std::move(tensor)});
  }
  INLAY_RETURN_IF_ERROR(ports.ToModel(inputs).status());
  inputs.insert(inputs.end(), supplied.begin(), supplied.end());
  return NameMemoryFlag(model.session->Run(inputs).status());
}

}  // namespace inlay
