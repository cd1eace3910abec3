// Finds which values are strings, and makes them ids.
#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/graph/expansion.h"
#include "engine/graph/type_codes.h"
#include "engine/rewrite/rewrite.h"
#include "engine/tensor/dictionary.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// How an operator takes strings. Any other would treat their ids as numbers.
struct StringUse {
  std::string_view op;
  // An 's' for each input that has them, and a '-' for each that does not. The
  // last letter stands for any later inputs too.
  std::string_view inputs;
  bool gives_strings = true;
  bool takes_numbers = true;  // Whether it may have no strings instead.
};

constexpr StringUse kStringUses[] = {
    {"Concat", "s"},
    {"Expand", "s-"},
    {"Flatten", "s"},
    {"Gather", "s-"},
    {"GatherElements", "s-"},
    {"GatherND", "s-"},
    {"Identity", "s"},
    {"Pad", "s-s-"},
    {"Reshape", "s-"},
    {"Slice", "s-"},
    {"Split", "s-"},
    {"Squeeze", "s-"},
    {"Tile", "s-"},
    {"Transpose", "s"},
    {"Unsqueeze", "s-"},
    {"Where", "-s"},
    {"ai.onnx.ml.ArrayFeatureExtractor", "s-"},
    {"Equal", "s", false},
    {"Shape", "s", false},
    {"Size", "s", false},
    {"inlay.Lookup", "s", false},
    {"inlay.MatchNgrams", "s", false},
    {"RegexFullMatch", "s", false, false},
    {"inlay.CountParts", "s", false, false},
    {"StringNormalizer", "s", true, false},
    {"com.microsoft.Tokenizer", "s", true, false},
    {"inlay.JoinStrings", "s", true, false},
    {"inlay.SplitStrings", "s", true, false},
};

class StringEncoder {
 public:
  explicit StringEncoder(Graph& graph)
      : graph_(graph), kinds_(graph.values.size()) {}

  absl::Status Run(bool is_subgraph) && {
    for (const auto& input : graph_.inputs) {
      if (input.spec.type == DataType::kString)
        kinds_[input.value].is_string = true;
    }
    Dictionary dictionary;
    std::vector<Tensor> sources;  // The dictionary refers to them.
    for (size_t value = 0; value < kinds_.size(); ++value) {
      std::optional<Tensor>& constant = graph_.values[value].constant;
      if (!constant || constant->type() != DataType::kString) continue;
      kinds_[value].is_string = true;
      INLAY_ASSIGN_OR_RETURN(
          Tensor ids, Tensor::Allocate(DataType::kInt64, constant->shape()));
      dictionary.FindIds(sources.emplace_back(*constant),
                         ids.mutable_data<int64_t>());
      constant = std::move(ids);
    }
    for (Node& node : std::exchange(graph_.nodes, {})) Add(std::move(node));
    for (const auto& output : graph_.outputs)
      INLAY_RETURN_IF_ERROR(kinds_[output.value].error);
    const bool has_strings = std::ranges::any_of(kinds_, &Kind::is_string);
    if (is_subgraph)
      return has_strings
                 ? Unsupported(
                       "strings within a branch or a loop are not supported")
                 : absl::OkStatus();
    for (const auto& output : graph_.outputs) {
      const bool is_string = kinds_[output.value].is_string;
      if (is_string != (output.spec.type == DataType::kString)) {
        return Invalid("output ", Quote(output.spec.name), " is declared as ",
                       TypeName(output.spec.type), ", but the graph computes ",
                       is_string ? "strings" : "numbers");
      }
    }
    if (has_strings) graph_.strings = dictionary.ToTensor();
    return absl::OkStatus();
  }

 private:
  struct Kind {
    bool is_string = false;
    absl::Status error;  // It counts only if an output depends on the value.
  };

  bool IsString(ValueId value) const {
    return value != kNoValue && kinds_[value].is_string;
  }

  void Add(Node node) {
    if (node.op == "inlay.IfStrings") {
      node.op = "Identity";
      node.inputs = {node.inputs[IsString(node.inputs[0]) ? 1 : 2]};
    }
    const absl::StatusOr<bool> gives_strings =
        node.op == "Cast" ? ConvertCast(node) : GivesStrings(node);
    Kind kind{.is_string = gives_strings.value_or(false)};
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) kind.error.Update(kinds_[input].error);
    }
    if (!gives_strings.ok())
      kind.error.Update(Annotate(gives_strings.status(), node.Label()));
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) kinds_[output] = kind;
    }
    graph_.nodes.push_back(std::move(node));
  }

  bool ConvertCast(Node& node) {
    const bool to_strings = node.Get<int64_t>("to", 0) == kStringCode;
    if (to_strings) {
      node.op = IsString(node.inputs[0]) ? "Identity" : "inlay.FormatNumbers";
      node.attributes.clear();
    } else if (IsString(node.inputs[0])) {
      const Kind source = kinds_[node.inputs[0]];
      node.inputs = {Expansion(graph_, node)
                         .Add("inlay.ParseNumbers", node.inputs,
                              {{"to", node.attributes["to"]}})};
      kinds_.push_back({.error = source.error});
    }
    return to_strings;
  }

  absl::StatusOr<bool> GivesStrings(const Node& node) const {
    const auto* use = std::ranges::find(kStringUses, node.op, &StringUse::op);
    const bool has_strings =
        std::ranges::any_of(node.inputs,
                            [&](ValueId input) { return IsString(input); }) ||
        std::ranges::any_of(node.attributes, [](const auto& attribute) {
          const auto* tensor = std::get_if<Tensor>(&attribute.second);
          return tensor != nullptr && tensor->type() == DataType::kString;
        });
    if (use == std::end(kStringUses)) {
      if (has_strings) return Unsupported("it is not supported for strings");
      return false;
    }
    if (!has_strings && use->takes_numbers) return false;
    if (node.op == "Pad" && node.attributes.contains("value"))
      return Invalid("its value is not a string");
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool wanted =
          use->inputs[std::min(i, use->inputs.size() - 1)] == 's';
      if (node.inputs[i] != kNoValue && IsString(node.inputs[i]) != wanted)
        return Invalid(
            "it is given both strings and numbers, or the one in place of the "
            "other");
    }
    return use->gives_strings;
  }

  Graph& graph_;
  std::vector<Kind> kinds_;  // By value.
};

}  // namespace

absl::Status EncodeStrings(Graph& graph, bool is_subgraph) {
  return StringEncoder(graph).Run(is_subgraph);
}

}  // namespace inlay
