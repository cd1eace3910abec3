#include "engine/formats/hugging_face/model_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "engine/formats/hugging_face/architectures.h"
#include "engine/formats/hugging_face/generation.h"
#include "engine/formats/hugging_face/image_processor.h"
#include "engine/formats/hugging_face/sentence_transformers.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr char kSafetensorsFile[] = "model.safetensors";
constexpr char kShardIndexFile[] = "model.safetensors.index.json";

constexpr char kHowToExport[] =
    "export it to ONNX with `optimum-cli export onnx --model MODEL --task "
    "feature-extraction FOLDER`, or --task text-classification or "
    "image-classification, and serve that folder; to generate text, a model "
    "must be of the Llama, Mistral or Qwen families, or an export for ONNX "
    "Runtime GenAI";

// The first of `names` that the folder has; or "".
absl::StatusOr<std::string> FirstFile(FolderFiles& files,
                                      const std::string& subfolder,
                                      absl::Span<const std::string> names) {
  for (const std::string& name : names) {
    INLAY_ASSIGN_OR_RETURN(const bool exists, files.Has(subfolder + name));
    if (exists) return subfolder + name;
  }
  return "";
}

// Empty if there are none.
absl::StatusOr<std::vector<std::string>> FindSafetensors(
    FolderFiles& files, const std::string& subfolder) {
  INLAY_ASSIGN_OR_RETURN(const bool is_whole,
                         files.Has(subfolder + kSafetensorsFile));
  if (is_whole) return std::vector{subfolder + kSafetensorsFile};
  INLAY_ASSIGN_OR_RETURN(const JsonDocument index,
                         files.ReadJson(subfolder + kShardIndexFile));
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : index["weight_map"].Members())
    shards.insert(absl::StrCat(subfolder, shard.String()));
  INLAY_RETURN_IF_ERROR(index.status());
  for (const std::string& shard : shards)
    INLAY_RETURN_IF_ERROR(files.PathOf(shard).status());
  return std::vector(shards.begin(), shards.end());
}

// Only the export names the files that hold its weights, but exporters name
// them after it.
absl::Status AskForExternalData(FolderFiles& files, const std::string& onnx) {
  INLAY_RETURN_IF_ERROR(files.Has(onnx + ".data").status());
  std::string name = onnx + "_data";
  for (int next = 1;; name = absl::StrCat(onnx, "_data_", next++)) {
    INLAY_ASSIGN_OR_RETURN(const bool exists, files.Has(name));
    if (!exists) return absl::OkStatus();
  }
}

// An export that lies in the folder itself comes first, since the model must
// then take that file's tensors.
absl::Status FindWeights(FolderFiles& files, const std::string& variant,
                         ModelFolder& folder,
                         absl::string_view usual = "model.onnx") {
  const std::string name =
      variant.empty() ? std::string(usual) : OnnxFileName(variant);
  const absl::Status buildable = CheckBuildable(folder.config.root());
  INLAY_ASSIGN_OR_RETURN(folder.onnx_file,
                         FirstFile(files, folder.subfolder, {name}));
  if (folder.onnx_file.empty() && variant.empty() && buildable.ok()) {
    INLAY_ASSIGN_OR_RETURN(folder.safetensors_files,
                           FindSafetensors(files, folder.subfolder));
    if (!folder.safetensors_files.empty()) return absl::OkStatus();
  }
  if (folder.onnx_file.empty()) {
    INLAY_ASSIGN_OR_RETURN(
        folder.onnx_file, FirstFile(files, folder.subfolder, {"onnx/" + name}));
  }
  if (!folder.onnx_file.empty())
    return AskForExternalData(files, folder.onnx_file);
  if (!variant.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "it has no ", Quote(name), ", in itself or in onnx/ (--onnx-variant)"));
  }
  if (!buildable.ok())
    return Unsupported(buildable.message(), "; ", kHowToExport);
  return Unsupported(
      "it has no model.safetensors or model.onnx, and a pickle such as "
      "pytorch_model.bin is never read; save it again with transformers, or ",
      kHowToExport);
}

absl::Status FindTokenizer(FolderFiles& files, ModelFolder& folder) {
  INLAY_ASSIGN_OR_RETURN(
      folder.tokenizer_config,
      files.ReadJson(folder.subfolder + "tokenizer_config.json"));
  INLAY_ASSIGN_OR_RETURN(
      folder.tokenizer_file,
      FirstFile(files, folder.subfolder, {"tokenizer.json", "vocab.txt"}));
  if (folder.tokenizer_file.ends_with(".txt")) {
    INLAY_RETURN_IF_ERROR(
        files.Has(folder.subfolder + "added_tokens.json").status());
  }
  const JsonDocument& config = folder.tokenizer_config;
  folder.text.truncates_left = config["truncation_side"].String("") == "left";
  folder.text.gives_token_types =
      !config["model_input_names"].exists()
          ? config["tokenizer_class"].String("") != "TokenizersBackend"
          : std::ranges::any_of(config["model_input_names"].Items(),
                                [](const JsonValue& name) {
                                  return name.String() == "token_type_ids";
                                });
  return config.status();
}

// sentence-transformers' limit outranks the tokeniser's.
void SetMaxTokens(ModelFolder& folder) {
  // For a model that states none. transformers writes 1e30 for that.
  constexpr int64_t kUsualLimit = 8192;
  constexpr double kNoLimit = INT32_MAX;
  const JsonValue config = folder.config.root();
  double most =
      folder.text.max_tokens > 0
          ? static_cast<double>(folder.text.max_tokens)
          : folder.tokenizer_config["model_max_length"].Number(kNoLimit);
  auto positions = config["max_position_embeddings"].Int(-1, INT32_MAX, -1);
  const Architecture* architecture = ArchitectureOf(config);
  if (architecture != nullptr && architecture->reserved_positions != nullptr)
    positions -= architecture->reserved_positions(config);
  // An unknown architecture may have no table of positions to outrun.
  if (positions > 0 && (architecture != nullptr || folder.text.max_tokens == 0))
    most = std::min(most, static_cast<double>(positions));
  folder.text.max_tokens =
      most >= 1 && most < kNoLimit ? static_cast<int64_t>(most) : kUsualLimit;
}

// `activation` is the name of a PyTorch class, if sentence-transformers gives
// one.
void SetLabels(const JsonValue& config, JsonValue activation,
               TextSettings& text) {
  constexpr int64_t kMaxLabels = 1'000'000;
  const JsonValue names = config["id2label"];
  const int64_t count = names.exists()
                            ? std::ssize(names.Members())
                            : config["num_labels"].Int(1, kMaxLabels, 2);
  for (int64_t i = 0; i < count; ++i) {
    const JsonValue name = names[absl::StrCat(i)];
    text.labels.push_back(name.is_string() ? std::string(name.String())
                                           : absl::StrCat("LABEL_", i));
  }
  if (!activation.exists())
    activation = config["sentence_transformers"]["activation_fn"];
  if (!activation.exists())
    activation = config["sbert_ce_default_activation_function"];
  const absl::string_view problem = config["problem_type"].String("");
  const auto is = [&](const char* name) {
    return absl::EndsWith(activation.String(""), name);
  };
  text.labels_exclude_each_other =
      problem != "multi_label_classification" && !is(".Sigmoid");
  text.is_regression = problem == "regression" && !activation.exists();
  text.gives_logits =
      activation.exists() ? is(".Identity") : problem == "regression";
  if (activation.exists() && !is(".Identity") && !is(".Sigmoid") &&
      !is(".Softmax"))
    activation.Expected("Identity, Sigmoid or Softmax");
}

absl::StatusOr<std::string> WhyNoPooling(FolderFiles& files,
                                         const ModelFolder& folder) {
  for (const char* head : {"ForTokenClassification", "ForQuestionAnswering"}) {
    if (HasHead(folder.config.root(), head))
      return absl::StrCat(
          "a model ", head,
          " answers for each token, which the text routes do not; "
          "its ONNX export gives those answers as tensors");
  }
  INLAY_ASSIGN_OR_RETURN(const bool has_modules, files.Has("modules.json"));
  INLAY_ASSIGN_OR_RETURN(const bool has_pooling,
                         files.Has("1_Pooling/config.json"));
  if (has_pooling && !has_modules)
    return "its folder has 1_Pooling, but has lost modules.json, which lists "
           "the steps; copy the whole folder";
  return absl::StrCat(
      "its folder does not say how to pool its tokens into one embedding",
      has_modules && !has_pooling ? ", as it has no 1_Pooling/config.json" : "",
      "; start the server with --pooling mean, cls, max or last, as the "
      "model's card says");
}

// `folder` has its config, if there is one.
absl::StatusOr<ModelFolder> ReadLanguageModel(FolderFiles& files,
                                              const FolderOptions& options,
                                              const JsonDocument& genai,
                                              ModelFolder folder) {
  INLAY_RETURN_IF_ERROR(FindTokenizer(files, folder));
  INLAY_ASSIGN_OR_RETURN(folder.generation,
                         ReadGenerationSettings(files, folder, genai));
  folder.text.max_tokens = folder.generation->max_tokens;
  folder.lacks_pooling =
      "it is a language model, and its config.pbtxt asks for tensors";
  INLAY_RETURN_IF_ERROR(folder.config.status());
  INLAY_RETURN_IF_ERROR(folder.tokenizer_config.status());
  INLAY_RETURN_IF_ERROR(
      FindWeights(files, options.onnx_variant, folder,
                  genai["model"]["decoder"]["filename"].String("model.onnx")));
  return folder;
}

}  // namespace

absl::StatusOr<ModelFolder> ReadModelFolder(FolderFiles& files,
                                            const FolderOptions& options) {
  ModelFolder folder;
  INLAY_ASSIGN_OR_RETURN(const JsonDocument settings,
                         ReadSentenceTransformers(files, folder));
  const std::string config_file = folder.subfolder + "config.json";
  INLAY_ASSIGN_OR_RETURN(folder.config, files.ReadJson(config_file));
  AddConfigDefaults(folder.config);
  const bool is_causal = HasHead(folder.config.root(), "ForCausalLM");
  if (folder.poolings.empty() && !folder.text.scores && !options.pooling &&
      (is_causal || !folder.config.root().exists())) {
    INLAY_ASSIGN_OR_RETURN(const JsonDocument genai,
                           files.ReadJson(kGenAiConfigFile));
    const Architecture* architecture = ArchitectureOf(folder.config.root());
    if (genai.root().exists() ||
        (architecture != nullptr && architecture->decode != nullptr))
      return ReadLanguageModel(files, options, genai, std::move(folder));
  }
  INLAY_RETURN_IF_ERROR(files.PathOf(config_file).status());
  if (ClassifiesImages(folder.config.root())) {
    INLAY_ASSIGN_OR_RETURN(
        folder.image,
        ReadImageProcessor(files, kImageProcessorFile,
                           folder.config["model_type"].String("")));
    folder.text.scores = true;
    SetLabels(folder.config.root(), settings["activation_fn"], folder.text);
    INLAY_RETURN_IF_ERROR(folder.config.status());
    INLAY_RETURN_IF_ERROR(FindWeights(files, options.onnx_variant, folder));
    return folder;
  }
  folder.has_classifier =
      folder.poolings.empty() &&
      HasHead(folder.config.root(), "ForSequenceClassification");
  folder.text.scores |= folder.has_classifier;
  if (folder.text.scores) {
    SetLabels(folder.config.root(), settings["activation_fn"], folder.text);
  } else if (options.pooling) {
    folder.poolings = {*options.pooling};
  }
  if (folder.poolings.empty() && !folder.text.scores) {
    INLAY_ASSIGN_OR_RETURN(folder.lacks_pooling, WhyNoPooling(files, folder));
  }
  INLAY_RETURN_IF_ERROR(FindTokenizer(files, folder));
  SetMaxTokens(folder);
  for (const JsonDocument& document :
       {settings, folder.config, folder.tokenizer_config})
    INLAY_RETURN_IF_ERROR(document.status());
  INLAY_RETURN_IF_ERROR(FindWeights(files, options.onnx_variant, folder));
  return folder;
}

absl::StatusOr<ModelFolder> ReadTokenizerFolder(FolderFiles& files) {
  ModelFolder folder;
  INLAY_ASSIGN_OR_RETURN(folder.config, files.ReadJson("config.json"));
  AddConfigDefaults(folder.config);
  INLAY_RETURN_IF_ERROR(FindTokenizer(files, folder));
  SetMaxTokens(folder);
  INLAY_RETURN_IF_ERROR(folder.config.status());
  INLAY_RETURN_IF_ERROR(folder.tokenizer_config.status());
  return folder;
}

bool IsModelFolder(const std::string& path, const std::string& onnx_variant) {
  const auto has_any = [&](std::initializer_list<std::string> names) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      std::error_code error;
      return std::filesystem::exists(std::filesystem::symlink_status(
          std::filesystem::path(path) / name, error));
    });
  };
  if (has_any({kGenAiConfigFile})) return true;
  if (!has_any({"config.json"}))
    return has_any({"modules.json"}) &&
           has_any({"0_Transformer", "0_BERT", "1_Pooling",
                    "config_sentence_transformers.json"});
  const auto classifies_images = [&] {
    FileStamps stamps;
    const auto config = FolderFiles(path, stamps).ReadJson("config.json");
    return config.ok() && ClassifiesImages(config->root());
  };
  return has_any({"modules.json", kSafetensorsFile, kShardIndexFile,
                  "pytorch_model.bin", "pytorch_model.bin.index.json"}) ||
         (has_any({"onnx", OnnxFileName(""), OnnxFileName(onnx_variant)}) &&
          (has_any({"tokenizer.json", "vocab.txt"}) ||
           (has_any({kImageProcessorFile}) && classifies_images())));
}

}  // namespace inlay
