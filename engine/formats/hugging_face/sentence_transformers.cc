#include "engine/formats/hugging_face/sentence_transformers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using ModuleKind = ModelFolder::Module::Kind;

struct PoolingMode {
  Pooling pooling;
  const char* name;
  const char* flag;  // Older files have one of these for each.
};

// In the order in which the flags' results are joined.
constexpr PoolingMode kPoolingModes[] = {
    {Pooling::kFirst, "cls", "pooling_mode_cls_token"},
    {Pooling::kMax, "max", "pooling_mode_max_tokens"},
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::kMeanSqrtLength, "mean_sqrt_len_tokens",
     "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::kWeightedMean, "weightedmean",
     "pooling_mode_weightedmean_tokens"},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"}};

absl::Status ReadPoolingModule(FolderFiles& files, const std::string& subfolder,
                               ModelFolder& folder) {
  INLAY_ASSIGN_OR_RETURN(const JsonDocument config,
                         files.ReadJson(subfolder + "config.json"));
  const JsonValue modes = config["pooling_mode"];
  if (!modes.exists()) {
    for (const PoolingMode& mode : kPoolingModes) {
      if (config[mode.flag].Bool(false))
        folder.poolings.push_back(mode.pooling);
    }
    if (folder.poolings.empty() && config.root().exists())
      folder.poolings = {Pooling::kMean};
  }
  for (const JsonValue& name :
       modes.is_string() ? std::vector{modes} : modes.Items()) {
    const auto* mode =
        std::ranges::find(kPoolingModes, name.String(), &PoolingMode::name);
    if (mode == std::end(kPoolingModes) ||
        std::ranges::count(folder.poolings, mode->pooling) != 0) {
      name.Expected("a pooling such as mean, given once");
      break;
    }
    folder.poolings.push_back(mode->pooling);
  }
  folder.pools_prompt = config["include_prompt"].Bool(true);
  return config.status();
}

absl::Status ReadTransformerModule(FolderFiles& files, ModelFolder& folder) {
  // The file was once named after the architecture.
  JsonDocument config;
  for (const char* family : {"bert", "roberta", "distilbert", "camembert",
                             "albert", "xlm-roberta", "xlnet"}) {
    INLAY_ASSIGN_OR_RETURN(
        config, files.ReadJson(absl::StrCat(folder.subfolder, "sentence_",
                                            family, "_config.json")));
    if (config.root().exists()) break;
  }
  folder.text.max_tokens = config["max_seq_length"].Int(1, INT32_MAX - 1, 0);
  folder.text.lowers_case = config["do_lower_case"].Bool(false);
  const JsonValue task = config["transformer_task"];
  if (task.exists() && task.String() != "feature-extraction" &&
      task.String() != "sequence-classification")
    task.Fail(Unsupported(Quote(task.String()), " is not supported"));
  for (const auto& [modality, method] : config["modality_config"].Members()) {
    // Its texts go through a chat template.
    if (modality == "message") method.Fail(Unsupported("it is not supported"));
    const JsonValue output = method["method_output_name"];
    if (modality == "text" && output.exists() &&
        (!output.is_string() || (output.String() != "last_hidden_state" &&
                                 output.String() != "logits")))
      output.Expected("last_hidden_state or logits");
  }
  for (const char* key :
       {"query_length", "document_length", "query_expansion"}) {
    if (config[key].exists())
      config[key].Fail(Unsupported("it is not supported"));
  }
  for (const char* group : {"common", "text"}) {
    for (const auto& [key, value] :
         config["processing_kwargs"][group].Members()) {
      if (key == "max_length") {
        folder.text.max_tokens = value.Int(1, INT32_MAX - 1);
      } else if (key != "padding" && key != "truncation" &&
                 key != "pad_to_multiple_of") {
        value.Fail(Unsupported("it is not supported"));
      }
    }
  }
  return config.status();
}

absl::Status AddModule(FolderFiles& files, ModuleKind kind,
                       const std::string& subfolder, ModelFolder& folder) {
  ModelFolder::Module module{.kind = kind, .subfolder = subfolder};
  INLAY_ASSIGN_OR_RETURN(module.config,
                         files.ReadJson(subfolder + "config.json"));
  const JsonValue input = module.config["module_input_name"];
  if (input.String("") == "token_embeddings")
    input.Fail(Unsupported("a vector for each token is not supported"));
  INLAY_RETURN_IF_ERROR(module.config.status());
  if (kind != ModuleKind::kNormalize) {
    INLAY_ASSIGN_OR_RETURN(const bool has_weights,
                           files.Has(subfolder + "model.safetensors"));
    if (!has_weights) {
      return Unsupported(
          subfolder,
          " has no model.safetensors, and a pickle is never "
          "read; save the model again with sentence-transformers");
    }
  }
  folder.modules.push_back(std::move(module));
  return absl::OkStatus();
}

absl::Status ReadModules(FolderFiles& files, ModelFolder& folder) {
  constexpr size_t kMaxModules = 64;  // Published models have up to five.
  INLAY_ASSIGN_OR_RETURN(const JsonDocument list,
                         files.ReadJson("modules.json"));
  const std::vector<JsonValue> modules = list.root().Items();
  if (modules.size() > kMaxModules)
    list.root().Expected(absl::StrCat("at most ", kMaxModules, " modules"));
  for (size_t i = 0; i < modules.size(); ++i) {
    const absl::string_view type = modules[i]["type"].String();
    const absl::string_view path = modules[i]["path"].String();
    INLAY_RETURN_IF_ERROR(list.status());
    const std::string subfolder = absl::StrCat(path, path.empty() ? "" : "/");
    const auto is = [&](const char* name) {
      return absl::StartsWith(type, "sentence_transformers.") &&
             absl::EndsWith(type, name);
    };
    absl::Status status;
    if (i == 0 && is(".Transformer")) {
      folder.subfolder = subfolder;
      status = ReadTransformerModule(files, folder);
    } else if (i == 1 && is(".Pooling")) {
      status = ReadPoolingModule(files, subfolder, folder);
    } else if (i > 1 && is(".Dense")) {
      status = AddModule(files, ModuleKind::kDense, subfolder, folder);
    } else if (i > 1 && is(".LayerNorm")) {
      status = AddModule(files, ModuleKind::kLayerNorm, subfolder, folder);
    } else if (i > 1 && is(".Normalize")) {
      folder.modules.push_back({ModuleKind::kNormalize});
    } else if (i < 2 || !is(".Dropout")) {
      modules[i].Fail(Unsupported("the module ", Quote(type),
                                  " is not supported",
                                  i == 0   ? "; the first must be a Transformer"
                                  : i == 1 ? "; the second must be a Pooling"
                                           : ""));
    }
    INLAY_RETURN_IF_ERROR(status);
  }
  return list.status();
}

}  // namespace

absl::StatusOr<JsonDocument> ReadSentenceTransformers(FolderFiles& files,
                                                      ModelFolder& folder) {
  INLAY_RETURN_IF_ERROR(ReadModules(files, folder));
  INLAY_ASSIGN_OR_RETURN(const JsonDocument settings,
                         files.ReadJson("config_sentence_transformers.json"));
  TextSettings& text = folder.text;
  text.scores = settings["model_type"].String("") == "CrossEncoder";
  for (const auto& [name, prompt] : settings["prompts"].Members())
    text.prompts.emplace(name, prompt.String(""));
  if (const JsonValue name = settings["default_prompt_name"]; name.exists()) {
    if (!text.prompts.contains(std::string(name.String())))
      name.Expected("the name of one of its prompts");
    text.default_prompt =
        std::string(settings["prompts"][name.String()].String(""));
  }
  if (settings["truncate_dim"].exists()) {
    folder.kept_dimensions = settings["truncate_dim"].Int(1, INT64_MAX);
  } else if (!folder.modules.empty() &&
             folder.modules.back().kind == ModuleKind::kNormalize) {
    folder.modules.pop_back();
    text.normalizes = true;
  }
  INLAY_RETURN_IF_ERROR(settings.status());
  return settings;
}

}  // namespace inlay
