#include "engine/ops/registry.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace inlay {
namespace {

const std::map<std::string_view, const OpDef*>& Registry() {
  static const auto* const kRegistry = [] {
    auto* registry = new std::map<std::string_view, const OpDef*>;
    for (const absl::Span<const OpDef> family :
         {BlockOps(), ConvolutionOps(), ElementwiseOps(), GeneratorOps(),
          IndexingOps(), JoiningOps(), NormalizationOps(), ProductOps(),
          ReductionOps(), SelectionOps(), ShapeOps()}) {
      for (const OpDef& def : family) registry->emplace(def.name, &def);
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
  if (!open && node.inputs.size() > count(def.inputs)) {
    return Invalid("expected at most ", count(def.inputs), " inputs, got ",
                   node.inputs.size());
  }
  for (size_t i = 0; i < std::max(least, open ? node.inputs.size() : 0); ++i) {
    if (i >= node.inputs.size() || node.inputs[i] == kNoValue) {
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
      kKinds = {"another kind", "int",  "float", "string",
                "tensor",       "ints", "floats"};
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
      if (required) return Invalid("attribute \"", name, "\" is required");
    } else if (kKinds[found->second.index()] != kind) {
      return Invalid("expected attribute \"", name, "\" to be ", kind, ", got ",
                     kKinds[found->second.index()]);
    }
  }
  for (const auto& [name, value] : node.attributes) {
    if (declared.contains(name)) continue;
    unsupported.insert(absl::StrCat(node.op, " with attribute \"", name, "\""));
  }
  return absl::OkStatus();
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  const auto found = Registry().find(name);
  return found == Registry().end() ? nullptr : found->second;
}

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> all;
  for (const auto& [name, def] : Registry()) all.push_back(def);
  return all;
}

absl::Status CheckOperators(const Graph& graph) {
  std::set<std::string> unsupported;
  absl::Status invalid;
  for (const Node& node : graph.nodes) {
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
    if (!status.ok()) invalid.Update(Annotate(status, node.Label()));
  }
  if (unsupported.empty()) return invalid;
  return Unsupported("unsupported operators: ",
                     absl::StrJoin(unsupported, ", "));
}

}  // namespace inlay
