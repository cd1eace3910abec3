#include "engine/ops/registry.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"

namespace inlay {
namespace {

constexpr OpFamily kFamilies[] = {
    {"Arithmetic and logic", ElementwiseOps},
    {"Activations", ActivationOps},
    {"Products", ProductOps},
    {"Einstein sums", EinsumOps},
    {"Convolution", ConvolutionOps},
    {"Pooling", PoolingOps},
    {"Resizing", ResizeOps},
    {"Sampling", SamplingOps},
    {"Regions of interest", RoiOps},
    {"Reductions", ReductionOps},
    {"Running totals", CumulativeOps},
    {"Ordering", OrderingOps},
    {"Normalisation", NormalizationOps},
    {"Attention", AttentionOps},
    {"Recurrent layers", RecurrentOps},
    {"Streaming layers", StreamingOps},
    {"Signals", SignalOps},
    {"Losses", LossOps},
    {"Quantisation", QuantizedOps},
    {"Bits", BitOps},
    {"Views", ShapeOps},
    {"Slices", SliceOps},
    {"Joining and padding", JoiningOps},
    {"Blocks", BlockOps},
    {"Gathers and masks", IndexingOps},
    {"Scatters", ScatterOps},
    {"Sources", GeneratorOps},
    {"Random values", RandomOps},
    {"Shapes that depend on data", SelectionOps},
    {"Control flow", ControlOps},
    {"Tensor lists and optionals", TensorListOps},
    {"Strings", StringOps},
    {"N-grams", NgramOps},
    {"Tree ensembles", TreeOps},
    {"Image files", ImageOps},
    {"Linear models and SVMs", LinearModelOps},
    {"Scores of those", ScoreOps},
    {"Numeric columns", PreprocessingOps},
    {"Categorical columns", EncoderOps},
    {"ONNX Runtime's fused layers", FusedLayerOps},
    {"ONNX Runtime's fused attention", FusedAttentionOps},
    {"ONNX Runtime's quantised layers", QuantizedLayerOps},
    {"ONNX Runtime's weights in blocks", BlockwiseOps},
    {"ONNX Runtime's attention with a past", GroupQueryOps},
    {"Language models", DecoderOps},
};

const std::map<std::string_view, const OpDef*>& Registry() {
  static const auto* const kRegistry = [] {
    auto* registry = new std::map<std::string_view, const OpDef*>;
    for (const OpFamily& family : kFamilies) {
      for (const OpDef& def : family.ops()) registry->emplace(def.name, &def);
    }
    return registry;
  }();
  return *kRegistry;
}

absl::Status CheckInputs(const OpDef& def, const Node& node) {
  const auto count = [&](std::string_view letters) {
    return static_cast<size_t>(std::ranges::count_if(
        letters, [](char c) { return c != '|' && c != '+'; }));
  };
  const bool open = def.inputs.ends_with('+');
  const size_t least = count(def.inputs.substr(0, def.inputs.find('|')));
  const size_t named = count(def.inputs);
  const size_t given = node.inputs.size() - node.captures;
  if (!open && given > named) {
    return Invalid("expected at most ", named, " inputs, got ", given);
  }
  for (size_t i = 0; i < std::max(named, given); ++i) {
    const bool required = i < least || i >= named || def.inputs[i + 1] == 'X';
    if (required && (i >= given || node.inputs[i] == kNoValue)) {
      return Invalid("input ", i, " is required");
    }
  }
  return absl::OkStatus();
}

// Adds the attributes that the definition lacks to `unsupported`.
absl::Status CheckAttributes(const OpDef& def, const Node& node,
                             std::set<std::string>& unsupported) {
  // In the order of Attribute's alternatives.
  constexpr std::array<absl::string_view, std::variant_size_v<Attribute>>
      kKinds = {"other", "int",    "float",   "string", "tensor",
                "ints",  "floats", "strings", "graph"};
  std::set<std::string> declared;
  for (absl::string_view entry : absl::StrSplit(
           absl::string_view(def.attributes.data(), def.attributes.size()), ' ',
           absl::SkipEmpty())) {
    const bool required = absl::ConsumeSuffix(&entry, "!");
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, ':');
    const auto& [name, kind] = parts;
    declared.insert(name);
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end()) {
      if (required)
        return Invalid("attribute ", Quote(std::string(name)), " is required");
    } else if (kKinds[found->second.index()] != kind) {
      return Invalid("expected attribute ", Quote(std::string(name)), " to be ",
                     kind, ", got ", kKinds[found->second.index()]);
    }
  }
  for (const auto& [name, value] : node.attributes) {
    if (declared.contains(name)) continue;
    unsupported.insert(
        absl::StrCat(node.op, " with attribute ", Quote(std::string(name))));
  }
  return absl::OkStatus();
}

absl::Status CheckNodes(const Graph& graph,
                        std::set<std::string>& unsupported) {
  absl::Status invalid;
  for (const Node& node : graph.nodes) {
    for (const Graph* inner : node.Subgraphs()) {
      invalid.Update(CheckNodes(*inner, unsupported));
    }
    const OpDef* def = FindOp(node.op);
    if (def == nullptr) {
      unsupported.insert(node.op);
      continue;
    }
    for (size_t i = def->max_outputs; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      unsupported.insert(absl::StrCat(node.op, " with output ", i));
    }
    absl::Status status = CheckAttributes(*def, node, unsupported);
    status.Update(CheckInputs(*def, node));
    if (status.ok() && def->prepare != nullptr)
      status = def->prepare(node).status();
    if (!status.ok()) invalid.Update(Annotate(status, node.Label()));
  }
  return invalid;
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  const auto found = Registry().find(name);
  return found == Registry().end() ? nullptr : found->second;
}

absl::Span<const OpFamily> OpFamilies() { return kFamilies; }

absl::Status CheckOperators(const Graph& graph) {
  std::set<std::string> unsupported;
  absl::Status invalid = CheckNodes(graph, unsupported);
  std::vector<std::string> lacks = graph.unread;
  if (!unsupported.empty())
    lacks.insert(lacks.begin(),
                 "unsupported operators: " + absl::StrJoin(unsupported, ", "));
  return lacks.empty() ? invalid : Unsupported(absl::StrJoin(lacks, "; "));
}

}  // namespace inlay
