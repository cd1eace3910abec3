#include "engine/formats/hugging_face/architectures.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "engine/formats/hugging_face/llama_config.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

struct ModelType {
  const char* name;
  const Architecture* architecture;
  const char* defaults = "{}";  // They outrank the architecture's.
};

// XLM-RoBERTa and CamemBERT differ from RoBERTa only in their tokenisers.
constexpr ModelType kModelTypes[] = {
    {"bert", &kBert},
    {"camembert", &kRoberta, R"({"pad_token_id": 1})"},
    {"distilbert", &kDistilBert},
    {"llama", &kLlama, kLlamaDefaults},
    {"mistral", &kLlama, kMistralDefaults},
    {"modernbert", &kModernBert},
    {"mpnet", &kMpNet},
    {"qwen2", &kLlama, kQwen2Defaults},
    {"qwen3", &kLlama, kQwen3Defaults},
    {"resnet", &kResNet},
    {"roberta", &kRoberta, R"({"pad_token_id": 1})"},
    {"vit", &kVit},
    {"xlm-roberta", &kRoberta, R"({"pad_token_id": 1})"}};

const ModelType* ModelTypeOf(const JsonValue& config) {
  const ModelType* type = std::ranges::find(
      kModelTypes, config["model_type"].String(""), &ModelType::name);
  return type == std::end(kModelTypes) ? nullptr : type;
}

}  // namespace

const Architecture* ArchitectureOf(const JsonValue& config) {
  const ModelType* type = ModelTypeOf(config);
  return type == nullptr ? nullptr : type->architecture;
}

void AddConfigDefaults(JsonDocument& config) {
  const ModelType* type = ModelTypeOf(config.root());
  if (type == nullptr) return;
  for (const char* defaults : {type->defaults, type->architecture->defaults})
    config.AddDefaults(JsonDocument::Parse(defaults).value().root());
}

bool HasHead(const JsonValue& config, absl::string_view head) {
  return std::ranges::any_of(config["architectures"].Items(),
                             [&](const JsonValue& name) {
                               return absl::EndsWith(name.String(), head);
                             });
}

bool ClassifiesImages(const JsonValue& config) {
  return HasHead(config, "ForImageClassification") ||
         HasHead(config, "ForImageClassificationWithTeacher");
}

absl::Status CheckBuildable(const JsonValue& config) {
  const Architecture* architecture = ArchitectureOf(config);
  if (!config["model_type"].exists())
    return Unsupported(
        "its config has no model_type, so it is not a model of transformers");
  if (architecture == nullptr) {
    return Unsupported("the model_type ",
                       Quote(config["model_type"].String("")),
                       " is not built in");
  }
  if ((architecture->classify_image != nullptr) != ClassifiesImages(config))
    return Unsupported(
        "a model of images is built in only with its classifier");
  if (architecture->decode != nullptr &&
      (HasHead(config, "Classification") || HasHead(config, "Answering")))
    return Unsupported("a language model is not built in with a classifier");
  for (const char* key : {"is_causal", "use_bidirectional_attention"}) {
    const bool usual = key == absl::string_view("is_causal");
    if (architecture->decode != nullptr && config[key].Bool(usual) != usual)
      return Unsupported("that value of ", key, " is not supported");
  }
  if (config["auto_map"]["AutoModel"].exists() ||
      config["auto_map"]["AutoModelForCausalLM"].exists() ||
      config["auto_map"]["AutoModelForImageClassification"].exists() ||
      config["auto_map"]["AutoModelForSequenceClassification"].exists())
    return Unsupported("the model has code of its own, which is never run");
  if (config["quantization_config"].exists())
    return Unsupported("a quantization_config is not supported");
  if (config["is_decoder"].Bool(false))
    return Unsupported("is_decoder is not supported");
  const absl::string_view positions =
      config["position_embedding_type"].String("absolute");
  if (positions != "absolute" && architecture != &kModernBert) {
    return Unsupported("the position_embedding_type ", Quote(positions),
                       " is not supported");
  }
  return absl::OkStatus();
}

}  // namespace inlay
