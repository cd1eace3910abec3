// An export takes its past as tensors, and gives back longer ones. Its
// attention is ONNX Runtime's GroupQueryAttention, or is written out.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "engine/formats/hugging_face/architectures.h"
#include "engine/formats/hugging_face/generation.h"
#include "engine/formats/hugging_face/llama_config.h"
#include "engine/graph/decoder_nodes.h"
#include "engine/graph/prune.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

class PastRemover {
 public:
  PastRemover(const ModelFolder& folder, Graph& graph)
      : config_(folder.config.root()),
        settings_(folder.generation.value()),
        graph_(graph),
        nodes_(std::exchange(graph.nodes, {})) {
    for (const auto& [spec, value] : graph.inputs) {
      if (spec.name == kPositionsInput) positions_ = value;
      if (absl::StartsWith(spec.name, "past")) pasts_.insert(value);
    }
    if (positions_ == kNoValue) {
      positions_ = graph.AddInput({kPositionsInput, DataType::kInt64,
                                   std::vector<Dim>{{1}, {.name = "tokens"}}});
    }
  }

  absl::Status Run() {
    for (const Node& node : nodes_) {
      for (const ValueId output : node.outputs) producers_[output] = &node;
      if (node.op == kGroupQueryAttention) {
        INLAY_RETURN_IF_ERROR(ReplaceGrouped(node));
      } else if (!ReplaceWrittenOut(node)) {
        graph_.nodes.push_back(node);
      }
    }
    if (layers_ != settings_.kv_shape.layers) {
      return Unsupported("expected ", settings_.kv_shape.layers,
                         " layers of attention with a past, but found ",
                         layers_,
                         "; export it with --task text-generation-with-past");
    }
    return KeepOnlyTokenInputs();
  }

 private:
  absl::Status ReplaceGrouped(const Node& node) {
    const auto is_given = [](ValueId input) { return input != kNoValue; };
    if (std::ranges::any_of(
            absl::MakeSpan(node.inputs)
                .subspan(std::min<size_t>(9, node.inputs.size())),
            is_given) ||
        node.Get<int64_t>("smooth_softmax", 0) > 0 ||
        node.Get<int64_t>("causal", 1) == 0)
      return Unsupported(node.Label(),
                         ": only plain causal attention is supported");
    Expansion parts(graph_, node);
    const int64_t size = settings_.kv_shape.head_size;
    std::vector<ValueId> inputs = {node.input(0), node.input(1), node.input(2)};
    if (inputs[1] == kNoValue) {
      const int64_t width = settings_.kv_shape.heads * size;
      inputs = parts.AddMany(
          3, "Split",
          {inputs[0], parts.List({settings_.query_heads * size, width, width})},
          {{"axis", int64_t{2}}});
    }
    for (size_t i = 7; i < 9 && node.Get<int64_t>("do_rotary", 0) != 0; ++i)
      inputs.push_back(parts.Add("Gather", {node.input(i), positions_}));
    const float scale = node.Get<float>("scale", 0);
    parts.AddTo({node.output(0)}, kCachedAttention, std::move(inputs),
                {{"heads", node.Get<int64_t>("num_heads", 0)},
                 {"interleaved", node.Get<int64_t>("rotary_interleaved", 0)},
                 {"layer", layers_++},
                 {"scale", scale != 0 ? scale : UsualScale()},
                 {"softcap", node.Get<float>("softcap", 0)},
                 {"window", node.Get<int64_t>("local_window_size", 0)}});
    return absl::OkStatus();
  }

  float UsualScale() const {
    return 1 / std::sqrt(static_cast<float>(settings_.kv_shape.head_size));
  }

  // Goes back through the nodes that are among `ops`, to the first that is not.
  const Node* Behind(ValueId value,
                     std::initializer_list<absl::string_view> ops) const {
    while (value != kNoValue && producers_.contains(value)) {
      const Node* node = producers_.at(value);
      if (std::ranges::count(ops, node->op) == 0) return node;
      value = node->input(node->op == "Where" ? 2 : 0);
    }
    return nullptr;
  }

  // The new keys or values, if `value` is those after a past, with their heads
  // repeated or transposed.
  ValueId AfterPast(ValueId value) const {
    const Node* join = Behind(value, {"Cast", "Expand", "Identity", "Mul",
                                      "Reshape", "Transpose", "Unsqueeze"});
    return join != nullptr && join->op == "Concat" &&
                   pasts_.contains(join->input(0))
               ? join->input(1)
               : kNoValue;
  }

  // The architecture is one that is built in, so its scale and its mask are
  // known, however they are written.
  bool ReplaceWrittenOut(const Node& node) {
    const Architecture* architecture = ArchitectureOf(config_);
    if (node.op != "MatMul" || architecture == nullptr ||
        architecture->decode == nullptr)
      return false;
    const Node* softmax = Behind(node.input(0), {"Cast", "Identity", "Where"});
    if (softmax == nullptr || softmax->op != "Softmax") return false;
    const Node* scores =
        Behind(softmax->input(0), {"Add", "Cast", "Div", "Mul"});
    if (scores == nullptr || scores->op != "MatMul") return false;
    const Node* queries = Behind(scores->input(0), {"Cast", "Mul"});
    if (queries == nullptr || queries->outputs.size() != 1) return false;
    std::vector<ValueId> inputs = {queries->output(0),
                                   AfterPast(scores->input(1)),
                                   AfterPast(node.input(1))};
    if (std::ranges::count(inputs, kNoValue) != 0) return false;

    Expansion parts(graph_, node);
    const Attributes swap = {{"perm", std::vector<int64_t>{0, 2, 1, 3}}};
    for (ValueId& input : inputs) {
      input = parts.Add("Reshape", {parts.Add("Transpose", {input}, swap),
                                    parts.List({0, 0, -1})});
    }
    const ValueId joined = parts.Add(kCachedAttention, std::move(inputs),
                                     {{"heads", settings_.query_heads},
                                      {"layer", layers_},
                                      {"scale", UsualScale()},
                                      {"window", WindowOf(config_, layers_)}});
    ++layers_;
    const ValueId split = parts.List({0, 0, settings_.query_heads, -1});
    parts.AddTo({node.output(0)}, "Transpose",
                {parts.Add("Reshape", {joined, split})}, swap);
    return true;
  }

  absl::Status KeepOnlyTokenInputs() {
    std::erase_if(graph_.outputs, [](const Graph::ValueInfo& output) {
      return output.spec.name != kLogitsOutput;
    });
    RemoveDeadCode(graph_);
    graph_.defaults.clear();  // The inputs that are kept are always given.
    const std::vector<int> uses = CountUses(graph_);
    for (const Graph::ValueInfo& input : std::exchange(graph_.inputs, {})) {
      const std::string& name = input.spec.name;
      if (name == kTokenIdsInput || name == kPositionsInput) {
        graph_.inputs.push_back(input);
      } else if (uses[input.value] > 0) {
        return Unsupported("more than its attention reads its input ",
                           Quote(name), ", so it cannot use the KV cache");
      }
    }
    return absl::OkStatus();
  }

  const JsonValue config_;
  const GenerationSettings& settings_;
  Graph& graph_;
  const std::vector<Node> nodes_;
  std::map<ValueId, const Node*> producers_;
  std::set<ValueId> pasts_;
  ValueId positions_ = kNoValue;
  int64_t layers_ = 0;
};

}  // namespace

absl::Status UseKvCache(const ModelFolder& folder, Graph& graph) {
  return PastRemover(folder, graph).Run();
}

}  // namespace inlay
