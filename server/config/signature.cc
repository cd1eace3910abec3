// A config's inputs and outputs.
#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "server/base/names.h"
#include "server/base/text.h"
#include "server/base/text_file.h"
#include "server/config/sections.h"
#include "server/model/top_k.h"

namespace inlay {
namespace {

template <typename Entry>
using Entries = google::protobuf::RepeatedPtrField<Entry>;

// What a model with a batch axis and no config reports. Clients want a number,
// but none is enforced.
constexpr int kReportedBatch = 1024;
// What Triton gives a config that lists only inputs, or only outputs.
constexpr int kTritonsBatch = 4;
// Room for a million long labels.
constexpr size_t kMaxLabelBytes = 64 << 20;

bool AllHaveOpenFirstAxis(absl::Span<const TensorSpec> specs) {
  return !specs.empty() &&
         std::ranges::all_of(specs, [](const TensorSpec& spec) {
           return spec.dims && !spec.dims->empty() &&
                  spec.dims->front().size == Dim::kAny;
         });
}

// Whether the entries are there, and give each tensor one axis too few.
template <typename Entry>
bool LeaveOutFirstAxis(const Entries<Entry>& entries,
                       absl::Span<const TensorSpec> specs) {
  return !entries.empty() &&
         std::ranges::all_of(entries, [&](const Entry& entry) {
           const auto spec =
               std::ranges::find(specs, entry.name(), &TensorSpec::name);
           const auto& dims =
               entry.has_reshape() ? entry.reshape().shape() : entry.dims();
           return spec != specs.end() &&
                  (entry.has_reshape() || !dims.empty()) &&
                  std::cmp_equal(dims.size() + 1, SizesOf(*spec).size());
         });
}

// For a config with no max_batch_size.
void CompleteBatchSize(inference::ModelConfig& config, const Signature& own,
                       bool as_triton, ClientSignature& signature) {
  if (!AllHaveOpenFirstAxis(own.inputs) || !AllHaveOpenFirstAxis(own.outputs))
    return;
  const bool is_half_listed = (config.output().empty() &&
                               LeaveOutFirstAxis(config.input(), own.inputs)) ||
                              (config.input().empty() &&
                               LeaveOutFirstAxis(config.output(), own.outputs));
  if (!is_half_listed && !(config.input().empty() && config.output().empty()))
    return;
  if (is_half_listed && as_triton) signature.max_batch = kTritonsBatch;
  config.set_max_batch_size(signature.max_batch.value_or(kReportedBatch));
  config.mutable_dynamic_batching();
}

absl::Status CheckReshape(IntSpan a, IntSpan b) {
  // An open axis, being -1, changes only the product's sign.
  if (std::ranges::count(a, Dim::kAny) == std::ranges::count(b, Dim::kAny) &&
      ElementCount(a) == ElementCount(b))
    return absl::OkStatus();
  return Invalid("shape ", ShapeString(a), " cannot be reshaped to ",
                 ShapeString(b));
}

// Changes `spec` from the model's to the client's.
template <typename Entry>
absl::Status Declare(const Entry& entry, bool batched, TensorSpec& spec,
                     Binding& binding) {
  INLAY_RETURN_IF_ERROR(CheckType(entry.data_type(), spec));
  if (entry.dims().empty() && !entry.has_reshape()) return absl::OkStatus();
  const std::optional<int64_t> batch =
      batched ? std::optional(Dim::kAny) : std::nullopt;
  INLAY_ASSIGN_OR_RETURN(const Shape shape, WithBatch(batch, entry.dims()));
  if (entry.has_reshape()) {
    INLAY_ASSIGN_OR_RETURN(binding.reshape,
                           WithBatch(batch, entry.reshape().shape()));
    INLAY_RETURN_IF_ERROR(CheckReshape(shape, *binding.reshape));
  } else if (spec.type == DataType::kString && shape == Shape{Dim::kAny, 1} &&
             SizesOf(spec) == Shape{Dim::kAny}) {
    binding.reshape = {Dim::kAny};  // Triton's habit for a batch of texts.
  } else if (shape == Shape{1} && spec.dims && spec.dims->empty()) {
    binding.reshape.emplace();  // Likewise for a scalar.
  }
  INLAY_RETURN_IF_ERROR(CheckShape(binding.reshape.value_or(shape), spec));
  binding.declared = true;
  spec.dims.emplace();
  for (const int64_t size : shape) spec.dims->push_back({size});
  return absl::OkStatus();
}

// Binds the tensors that `entries` lists, and fills in what those leave out.
template <typename Entry>
absl::StatusOr<BoundTensors> Bind(Entries<Entry>& entries,
                                  absl::Span<const TensorSpec> specs,
                                  const char* role, bool batched,
                                  bool as_triton) {
  BoundTensors bound;
  std::set<size_t> seen;
  for (Entry& entry : entries) {
    INLAY_ASSIGN_OR_RETURN(const size_t index,
                           FindTensor(specs, entry.name(), role));
    TensorSpec& spec = bound.specs.emplace_back(specs[index]);
    Binding& binding = bound.bindings.emplace_back(Binding{index});
    // Triton has no empty dims, and so gives such an item an axis of one.
    if (as_triton && entry.dims().empty() && !entry.has_reshape() &&
        spec.dims && spec.dims->size() == (batched ? 1 : 0)) {
      entry.add_dims(1);
      entry.mutable_reshape();
      binding.takes_own_shape = true;
    }
    const absl::Status status = seen.insert(index).second
                                    ? Declare(entry, batched, spec, binding)
                                    : Invalid("it is listed twice");
    if (!status.ok())
      return Annotate(status, absl::StrCat(role, " ", Quote(entry.name())));
    entry.set_data_type(ConfigType(spec.type));
    if (binding.declared) continue;
    const Shape sizes = SizesOf(spec);
    if (batched && sizes.empty())
      return Invalid(role, " ", Quote(spec.name),
                     " is a scalar, so max_batch_size must be 0");
    entry.mutable_dims()->Add(sizes.begin() + (batched ? 1 : 0), sizes.end());
  }
  return bound;
}

template <typename Entry>
void AddUnlisted(Entries<Entry>& entries, absl::Span<const TensorSpec> specs,
                 std::set<std::string> omitted) {
  for (const Entry& entry : entries) omitted.insert(entry.name());
  for (const TensorSpec& spec : specs) {
    if (!omitted.contains(spec.name)) entries.Add()->set_name(spec.name);
  }
}

absl::StatusOr<std::vector<std::string>> ReadLabels(const std::string& folder,
                                                    const std::string& file) {
  INLAY_ASSIGN_OR_RETURN(const std::string path, PathWithin(folder, file));
  const absl::StatusOr<std::string> text = ReadText(path, kMaxLabelBytes);
  if (!text.ok()) return Annotate(text.status(), "label file " + Quote(file));
  if (ValidUtf8(*text) != *text)
    return Invalid("label file ", Quote(file), " is not UTF-8");
  std::vector<std::string> labels =
      absl::StrSplit(absl::StripTrailingAsciiWhitespace(*text), '\n');
  for (std::string& label : labels) absl::StripTrailingAsciiWhitespace(&label);
  return labels;
}

// If the output's size is open, only a request can show that they do not fit.
absl::Status CheckLabels(absl::Span<const std::string> labels,
                         const TensorSpec& output, bool batched) {
  const Shape shape = SizesOf(output);
  const IntSpan item =
      IntSpan(shape).subspan(batched && !shape.empty() ? 1 : 0);
  if (!output.dims || std::ranges::count(item, Dim::kAny) != 0)
    return absl::OkStatus();
  INLAY_ASSIGN_OR_RETURN(const int64_t classes,
                         CheckedByteSize(DataType::kUint8, item));
  return CheckLabelCount(std::ssize(labels), classes);
}

}  // namespace

absl::StatusOr<ClientSignature> BindSignature(
    inference::ModelConfig& config, const std::string& folder,
    const Signature& own, const std::optional<SequenceRules>& rules,
    bool as_triton) {
  ClientSignature signature;
  std::set<std::string> supplied;
  std::set<std::string> kept;
  if (rules) {
    for (const auto& control : rules->controls) supplied.insert(control.name);
    for (const auto& state : rules->states) {
      supplied.insert(state.initial.name);
      kept.insert(own.outputs[state.output].name);
    }
  }
  for (const inference::ModelInput& input : config.input()) {
    if (supplied.contains(input.name()))
      return Invalid("input ", Quote(input.name()),
                     " is also in sequence_batching");
  }

  if (config.max_batch_size() > 0) {
    signature.max_batch = rules ? 1 : config.max_batch_size();
  } else if (!rules) {
    CompleteBatchSize(config, own, as_triton, signature);
  }
  signature.batched = config.max_batch_size() > 0;

  AddUnlisted(*config.mutable_input(), own.inputs, supplied);
  if (config.output().empty())
    AddUnlisted(*config.mutable_output(), own.outputs, kept);
  INLAY_ASSIGN_OR_RETURN(signature.inputs,
                         Bind(*config.mutable_input(), own.inputs, "input",
                              signature.batched, as_triton));
  INLAY_ASSIGN_OR_RETURN(signature.outputs,
                         Bind(*config.mutable_output(), own.outputs, "output",
                              signature.batched, as_triton));
  for (int i = 0; i < config.input_size(); ++i) {
    if (signature.inputs.bindings[i].index + own.optional_inputs >=
        own.inputs.size())
      config.mutable_input(i)->set_optional(true);
  }
  for (int i = 0; i < config.output_size(); ++i) {
    std::vector<std::string>& labels = signature.outputs.bindings[i].labels;
    std::vector<std::string>& own_labels = signature.outputs.specs[i].labels;
    labels = own_labels;
    const std::string& file = config.output(i).label_filename();
    if (file.empty()) continue;
    INLAY_ASSIGN_OR_RETURN(labels, ReadLabels(folder, file));
    const absl::Status fit =
        CheckLabels(labels, signature.outputs.specs[i], signature.batched);
    if (!fit.ok()) return Annotate(fit, Quote(file));
    if (labels.size() == own_labels.size()) own_labels = labels;
  }
  return signature;
}

}  // namespace inlay
