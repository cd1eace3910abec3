// A config's sequence_batching.
#include <algorithm>
#include <set>

#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "server/base/names.h"
#include "server/config/sections.h"

namespace inlay {
namespace {

using Section = inference::ModelSequenceBatching;
using Batch = std::optional<int64_t>;

constexpr uint64_t kTritonsIdleMicroseconds = 1'000'000;
// With no config to tune it, this outlasts a pause in speech or a reconnection.
constexpr std::chrono::minutes kIdleWithoutConfig{1};

absl::StatusOr<SequenceRules::State> ReadState(const Section::State& state,
                                               const Signature& own,
                                               Batch batch,
                                               const std::string& folder,
                                               bool as_triton) {
  INLAY_ASSIGN_OR_RETURN(const size_t input,
                         FindTensor(own.inputs, state.input_name(), "input"));
  INLAY_ASSIGN_OR_RETURN(
      const size_t output,
      FindTensor(own.outputs, state.output_name(), "output"));
  const TensorSpec& spec = own.inputs[input];
  INLAY_RETURN_IF_ERROR(CheckType(state.data_type(), spec));
  INLAY_RETURN_IF_ERROR(CheckType(ConfigType(spec.type), own.outputs[output]));
  if (state.initial_state_size() > 1)
    return Invalid("it has more than one initial_state");
  const bool given = state.initial_state_size() == 1;
  const Section::InitialState& initial =
      given ? state.initial_state(0)
            : Section::InitialState::default_instance();
  INLAY_RETURN_IF_ERROR(CheckType(initial.data_type(), spec));
  if (given && !Agree(state.dims(), initial.dims()))
    return Invalid("its initial_state has dims ", ShapeString(initial.dims()),
                   ", but it has ", ShapeString(state.dims()));
  INLAY_ASSIGN_OR_RETURN(
      Shape shape, WithBatch(batch, given ? initial.dims() : state.dims()));
  std::ranges::replace(shape, Dim::kAny, 1);
  INLAY_RETURN_IF_ERROR(CheckShape(shape, spec));
  INLAY_ASSIGN_OR_RETURN(
      Tensor tensor,
      SampleTensor(spec.type, shape, folder + "/initial_state",
                   initial.data_file(), /*may_be_longer=*/as_triton));
  return SequenceRules::State{.initial = {spec.name, std::move(tensor)},
                              .output = output};
}

template <typename T>
void TakePair(const google::protobuf::RepeatedField<T>& pair,
              const Shape& shape, std::vector<Tensor>& values) {
  for (const T value : pair) values.push_back(Tensor::Of<T>(shape, {value}));
}

absl::StatusOr<SequenceRules::Control> ReadControl(
    const Section::ControlInput& input, const Signature& own, Batch batch) {
  INLAY_ASSIGN_OR_RETURN(const size_t index,
                         FindTensor(own.inputs, input.name(), "input"));
  const TensorSpec& spec = own.inputs[index];
  if (input.control_size() != 1 ||
      !Section::Control::Kind_IsValid(input.control(0).kind()))
    return Invalid("expected one control");
  const Section::Control& control = input.control(0);
  INLAY_ASSIGN_OR_RETURN(const Shape shape, WithBatch(batch, {1}));
  INLAY_RETURN_IF_ERROR(CheckShape(shape, spec));
  INLAY_RETURN_IF_ERROR(CheckType(control.data_type(), spec));
  std::vector<Tensor> values;
  if (control.kind() == Section::Control::CONTROL_SEQUENCE_CORRID) {
    if (!IsInteger(spec.type))
      return Invalid("expected an integer input for the id");
    INLAY_ASSIGN_OR_RETURN(const Tensor like,
                           SampleTensor(spec.type, shape, "", ""));
    values = {like, like};
  }
  TakePair(control.int32_false_true(), shape, values);
  TakePair(control.fp32_false_true(), shape, values);
  TakePair(control.bool_false_true(), shape, values);
  if (values.size() != 2 || values[0].type() != spec.type ||
      values[1].type() != spec.type)
    return Invalid(
        "expected one pair of values for false and true, of the model's type ",
        TypeName(spec.type));
  using Kind = SequenceRules::Control::Kind;
  // By the numbers of the config's kinds.
  constexpr Kind kKinds[] = {Kind::kStart, Kind::kReady, Kind::kEnd, Kind::kId};
  return SequenceRules::Control{.name = spec.name,
                                .kind = kKinds[control.kind()],
                                .values = {values[0], values[1]}};
}

}  // namespace

absl::StatusOr<SequenceRules> ReadSequenceRules(
    const inference::ModelConfig& config, const Signature& own,
    const std::string& folder, bool as_triton) {
  const Section& section = config.sequence_batching();
  const Batch batch = config.max_batch_size() > 0 ? Batch(1) : std::nullopt;
  const uint64_t idle = section.max_sequence_idle_microseconds();
  SequenceRules rules{
      .idle_limit = Microseconds(idle > 0 ? idle : kTritonsIdleMicroseconds)};
  std::set<std::string> names;
  const absl::Status repeated = Invalid("it is listed twice");
  for (const Section::State& entry : section.state()) {
    auto state = names.insert(entry.input_name()).second
                     ? ReadState(entry, own, batch, folder, as_triton)
                     : repeated;
    if (!state.ok())
      return Annotate(state.status(), "state " + Quote(entry.input_name()));
    rules.states.push_back(*std::move(state));
  }
  for (const Section::ControlInput& entry : section.control_input()) {
    auto control = names.insert(entry.name()).second
                       ? ReadControl(entry, own, batch)
                       : repeated;
    if (!control.ok())
      return Annotate(control.status(), "control_input " + Quote(entry.name()));
    rules.controls.push_back(*std::move(control));
  }
  return rules;
}

void KeepOwnState(Model& model) {
  const Signature& own = model.servable->signature();
  for (const ModelHandle& member : model.members) {
    const std::optional<SequenceRules>& theirs = member->sequence_rules;
    if (!theirs) continue;
    const SequenceRules ours = model.sequence_rules.value_or(*theirs);
    model.sequence_rules = {
        .needs_id = ours.needs_id || theirs->needs_id,
        .idle_limit = std::min(ours.idle_limit, theirs->idle_limit)};
  }
  if (own.initial_state.empty()) return;
  if (!model.sequence_rules)
    model.sequence_rules = {.needs_id = false,
                            .idle_limit = kIdleWithoutConfig};
  size_t output = own.outputs.size();
  for (const NamedTensor& initial : own.initial_state)
    model.sequence_rules->states.push_back({initial, output++});
}

}  // namespace inlay
