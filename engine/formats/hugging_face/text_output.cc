#include "engine/formats/hugging_face/text_output.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/formats/hugging_face/layer_writer.h"
#include "engine/formats/idioms.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// The first of `names` that the graph has; or else kNoValue.
ValueId OutputNamed(const Graph& graph, absl::Span<const char* const> names) {
  for (const char* name : names) {
    for (const auto& [spec, value] : graph.outputs) {
      if (spec.name == name) return value;
    }
  }
  return kNoValue;
}

absl::Status LacksOutput(const Graph& graph, const char* name) {
  return Unsupported(
      "expected the export to have the output ", name, ", but it has ",
      absl::StrJoin(graph.outputs, ", ",
                    [](std::string* text, const Graph::ValueInfo& output) {
                      text->append(Quote(output.spec.name));
                    }));
}

// From [1, tokens, hidden] to [1, hidden]. `start` is a list of the first token
// that counts, or kNoValue.
ValueId PoolTokens(LayerWriter& layers, Pooling pooling, ValueId states,
                   ValueId start) {
  Expansion& parts = layers.parts();
  const ValueId axis = parts.List({1});
  const ValueId end = parts.List({INT64_MAX});
  const auto slice = [&](ValueId x, ValueId from, ValueId to) {
    return from == kNoValue ? x : layers.Add("Slice", {x, from, to, axis});
  };
  const auto reduce = [&](const char* op, ValueId x) {
    return layers.Add(op, {x, axis}, {{"keepdims", int64_t{0}}});
  };
  const ValueId counted = slice(states, start, end);
  switch (pooling) {
    case Pooling::kFirst:
      return layers.Add(
          "Squeeze", {slice(counted, parts.List({0}), parts.List({1})), axis});
    case Pooling::kLast:
      return layers.Add("Squeeze",
                        {slice(counted, parts.List({-1}), end), axis});
    case Pooling::kMax:
      return reduce("ReduceMax", counted);
    case Pooling::kMean:
      return reduce("ReduceMean", counted);
    case Pooling::kMeanSqrtLength: {
      const ValueId count =
          layers.Cast(SizeAlong(parts, counted, 1), DataType::kFloat32);
      return layers.Add(
          "Div", {reduce("ReduceSum", counted), layers.Add("Sqrt", {count})});
    }
    case Pooling::kWeightedMean:
      break;
  }
  const ValueId places = layers.Add(
      "Add", {layers.Cast(layers.Positions(states), DataType::kFloat32),
              layers.Float(1)});
  const ValueId weights =
      slice(layers.Add("Unsqueeze", {places, parts.List({0, 2})}), start, end);
  return layers.Add("Div",
                    {reduce("ReduceSum", layers.Add("Mul", {counted, weights})),
                     reduce("ReduceSum", weights)});
}

ValueId ApplyDense(LayerWriter& layers, const JsonDocument& config, ValueId x) {
  const int64_t inputs = config["in_features"].Int(1, INT32_MAX);
  const int64_t outputs = config["out_features"].Int(1, INT32_MAX);
  const ValueId y = layers.Activate(
      config["activation_function"],
      layers.Linear("linear", x, inputs, outputs, config["bias"].Bool(true)),
      /*usual=*/"tanh");
  if (!config["use_residual"].Bool(false)) return y;
  if (inputs != outputs)
    x = layers.Linear("residual", x, inputs, outputs, /*has_bias=*/false);
  return layers.Add("Add", {y, x});
}

absl::StatusOr<ValueId> ApplyModule(const ModelFolder::Module& module,
                                    FolderFiles& files,
                                    MemoryBudget::Charge& charge, Graph& graph,
                                    ValueId x) {
  using enum ModelFolder::Module::Kind;
  if (module.kind == kNormalize)
    return LayerWriter(graph, nullptr).Add("LpNormalization", {x});
  const std::string file = module.subfolder + "model.safetensors";
  INLAY_ASSIGN_OR_RETURN(const Safetensors weights,
                         Safetensors::Open(files, {file}, charge));
  LayerWriter layers(graph, &weights);
  constexpr double kTorchEpsilon = 1e-5;
  x = module.kind == kDense
          ? ApplyDense(layers, module.config, x)
          : layers.LayerNorm("norm", x,
                             module.config["dimension"].Int(1, INT32_MAX),
                             kTorchEpsilon);
  INLAY_RETURN_IF_ERROR(module.config.status());
  if (!layers.status().ok()) return Annotate(layers.status(), file);
  return x;
}

absl::StatusOr<ValueId> PoolAndProject(const ModelFolder& folder,
                                       FolderFiles& files,
                                       MemoryBudget::Charge& charge,
                                       Graph& graph, ValueId states) {
  LayerWriter layers(graph, nullptr);
  states = layers.Cast(states, DataType::kFloat32);
  const ValueId start =
      folder.pools_prompt
          ? kNoValue
          : graph.AddInput(
                {kPromptTokensInput, DataType::kInt64, std::vector<Dim>{{1}}});
  std::vector<ValueId> pooled;
  for (const Pooling pooling : folder.poolings)
    pooled.push_back(PoolTokens(layers, pooling, states, start));
  ValueId x = layers.Add("Concat", std::move(pooled), {{"axis", int64_t{1}}});
  for (const ModelFolder::Module& module : folder.modules) {
    INLAY_ASSIGN_OR_RETURN(x, ApplyModule(module, files, charge, graph, x));
  }
  return x;
}

}  // namespace

absl::Status AddTextOutput(const ModelFolder& folder, FolderFiles& files,
                           MemoryBudget::Charge& charge, Graph& graph) {
  ValueId result = kNoValue;
  if (folder.has_classifier) {
    result = OutputNamed(graph, {"logits"});
    if (result == kNoValue) return LacksOutput(graph, "logits");
  } else if (folder.poolings.empty()) {
    result = OutputNamed(graph, {"sentence_embedding"});
    if (result == kNoValue) return absl::OkStatus();
  } else {
    const ValueId states =
        OutputNamed(graph, {"last_hidden_state", "token_embeddings"});
    if (states == kNoValue) return LacksOutput(graph, "last_hidden_state");
    INLAY_ASSIGN_OR_RETURN(
        result, PoolAndProject(folder, files, charge, graph, states));
  }
  LayerWriter layers(graph, nullptr);
  if (folder.kept_dimensions) {
    Expansion& parts = layers.parts();
    result = layers.Add(
        "Slice", {result, parts.List({0}),
                  parts.List({*folder.kept_dimensions}), parts.List({1})});
  }
  graph.outputs.push_back(
      {{kTextOutput}, layers.Cast(result, DataType::kFloat32)});
  return absl::OkStatus();
}

}  // namespace inlay
