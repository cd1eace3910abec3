#include "engine/formats/hugging_face/generation.h"

#include <algorithm>

#include "engine/formats/hugging_face/layer_writer.h"
#include "engine/formats/hugging_face/llama_config.h"
#include "engine/graph/decoder_nodes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

std::vector<int32_t> ReadEndIds(std::initializer_list<JsonValue> places) {
  for (const JsonValue& place : places) {
    if (!place.exists()) continue;
    std::vector<int32_t> ids;
    for (const JsonValue& id :
         place.is_list() ? place.Items() : std::vector{place})
      ids.push_back(static_cast<int32_t>(id.Int(0, INT32_MAX)));
    return ids;
  }
  return {};
}

// As in transformers, all but the penalty count only with do_sample.
SamplingSettings ReadSampling(const JsonValue& config) {
  const auto number = [&](const char* key, double most, double usual) {
    const double value = config[key].Number(usual);
    if (value < 0 || value > most)
      config[key].Expected(absl::StrCat("a number from 0 to ", most));
    return value;
  };
  constexpr double kMostFactor = 100;
  SamplingSettings sampling{.repetition_penalty =
                                number("repetition_penalty", kMostFactor, 1)};
  if (sampling.repetition_penalty == 0)
    config["repetition_penalty"].Expected("above 0");
  if (!config["do_sample"].Bool(false)) return sampling;
  sampling.temperature = number("temperature", kMostFactor, 1);
  sampling.top_p = number("top_p", 1, 1);
  sampling.min_p = number("min_p", 1, 0);
  constexpr int64_t kUsualTopK = 50;
  sampling.top_k =
      std::max<int64_t>(config["top_k"].Int(-1, INT32_MAX, kUsualTopK), 0);
  return sampling;
}

absl::StatusOr<std::string> ReadChatTemplate(FolderFiles& files,
                                             const ModelFolder& folder) {
  constexpr char kFile[] = "chat_template.jinja";
  INLAY_ASSIGN_OR_RETURN(const bool has_file, files.Has(kFile));
  if (has_file) return files.Read(kFile);
  const JsonValue given = folder.tokenizer_config["chat_template"];
  if (!given.is_list()) return std::string(given.String(""));
  for (const JsonValue& named : given.Items()) {
    if (named["name"].String() == "default")
      return std::string(named["template"].String());
  }
  return "";
}

}  // namespace

absl::StatusOr<GenerationSettings> ReadGenerationSettings(
    FolderFiles& files, const ModelFolder& folder, const JsonDocument& genai) {
  INLAY_ASSIGN_OR_RETURN(const JsonDocument own,
                         files.ReadJson("generation_config.json"));
  const JsonValue model = genai["model"];
  const JsonValue sizes =
      model.exists() ? model["decoder"] : folder.config.root();
  // Older folders keep these in config.json.
  const JsonValue sampling =
      own.root().exists() ? own.root() : folder.config.root();
  GenerationSettings settings{
      .kv_shape = ReadKvShape(sizes),
      .query_heads = sizes["num_attention_heads"].Int(1, kMaxWidth),
      .max_tokens = (model.exists() ? model["context_length"]
                                    : sizes["max_position_embeddings"])
                        .Int(2, INT32_MAX),
      .end_ids = ReadEndIds({own["eos_token_id"], model["eos_token_id"],
                             folder.config["eos_token_id"]}),
      .sampling = ReadSampling(model.exists() ? genai["search"] : sampling)};
  // GenAI may apply a window itself, which its graph then lacks. Within that
  // many tokens there is no difference.
  if (model.exists()) {
    settings.max_tokens = std::min(
        settings.max_tokens,
        sizes["sliding_window"]["window_size"].Int(1, INT32_MAX, INT32_MAX));
  }
  INLAY_ASSIGN_OR_RETURN(settings.chat_template,
                         ReadChatTemplate(files, folder));
  for (const char* name :
       {"bos_token", "eos_token", "pad_token", "unk_token"}) {
    const JsonValue token = folder.tokenizer_config[name];
    if (token.exists())
      settings.special_tokens.emplace(
          name, (token.is_object() ? token["content"] : token).String());
  }
  INLAY_RETURN_IF_ERROR(own.status());
  INLAY_RETURN_IF_ERROR(genai.status());
  return settings;
}

absl::Status SetGeneratorOutputs(Graph& graph) {
  const auto logits =
      std::ranges::find_if(graph.outputs, [](const Graph::ValueInfo& output) {
        return output.spec.name == kLogitsOutput;
      });
  const auto last = std::ranges::find(graph.nodes.rbegin(), graph.nodes.rend(),
                                      kCachedAttention, &Node::op);
  if (logits == graph.outputs.end() || last == graph.nodes.rend())
    return Unsupported("expected attention, and the output logits");
  const ValueId attended = last->outputs[0];
  LayerWriter layers(graph, nullptr);
  const auto of_last_token = [&](ValueId value) {
    Expansion& parts = layers.parts();
    return layers.Cast(
        layers.Add("Slice", {value, parts.List({-1}), parts.List({INT64_MAX}),
                             parts.List({1})}),
        DataType::kFloat32);
  };
  graph.outputs = {{{kLogitsOutput}, of_last_token(logits->value)},
                   {{"attended"}, of_last_token(attended)}};
  return absl::OkStatus();
}

}  // namespace inlay
