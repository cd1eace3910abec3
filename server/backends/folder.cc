// A Hugging Face folder: one session, which serves both text and tensors.
#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/backends/graph.h"
#include "server/backends/text.h"
#include "server/base/log.h"

namespace inlay {
namespace {

// Other tokenisers have a vocab.txt too, and read it in other ways.
absl::Status CheckIsWordPiece(const ModelFolder& folder) {
  const absl::string_view name =
      folder.tokenizer_config["tokenizer_class"].String(
          folder.config["tokenizer_class"].String(
              folder.config["model_type"].String("")));
  const std::string family = absl::AsciiStrToLower(
      absl::StripSuffix(absl::StripSuffix(name, "Fast"), "Tokenizer"));
  for (const char* known : {"bert", "convbert", "distilbert", "electra",
                            "mobilebert", "squeezebert"}) {
    if (family == known) return absl::OkStatus();
  }
  return Unsupported(
      "the tokeniser ", Quote(name),
      " needs a tokenizer.json; save it again with transformers");
}

absl::StatusOr<text::Tokenizer> ReadTokenizer(const ModelFolder& folder,
                                              FolderFiles& files) {
  const JsonValue config = folder.tokenizer_config.root();
  const bool lowers_case = folder.text.lowers_case;
  if (folder.tokenizer_file.empty()) {
    return Invalid(
        "it has no tokenizer.json or vocab.txt; save its tokeniser "
        "there with transformers");
  }
  if (folder.tokenizer_file.ends_with(".json")) {
    INLAY_ASSIGN_OR_RETURN(const JsonDocument file,
                           files.ReadJson(folder.tokenizer_file));
    return text::Tokenizer::FromJson(file.root(), config, lowers_case);
  }
  INLAY_RETURN_IF_ERROR(CheckIsWordPiece(folder));
  INLAY_ASSIGN_OR_RETURN(const std::string lines,
                         files.Read(folder.tokenizer_file));
  // A line that is lost or added shifts every later id. Some models have spare
  // rows.
  const int64_t rows = folder.config["vocab_size"].Int(1, INT32_MAX, 0);
  const int64_t words =
      std::ranges::count(absl::StripTrailingAsciiWhitespace(lines), '\n') + 1;
  if (rows > 0 && (words > rows || words < rows / 2))
    return Invalid("vocab.txt has ", words,
                   " lines, but config.json has a vocab_size of ", rows);
  INLAY_ASSIGN_OR_RETURN(
      const JsonDocument added,
      files.ReadJson(folder.subfolder + "added_tokens.json"));
  return text::Tokenizer::FromWordList(lines, config, added.root(),
                                       lowers_case);
}

std::string PoolingName(absl::Span<const Pooling> poolings) {
  for (const auto& [name, pooling] : kPoolingNames) {
    if (poolings.size() == 1 && poolings[0] == pooling) return name;
  }
  return "other";
}

// The same graph, and what is known of its text.
struct Parts {
  const char* platform;
  std::shared_ptr<const Session> session;
  HiddenTensors hidden;
  TextModel text;
  std::shared_ptr<void> charge;  // For the tokeniser.
};

// Errors do not name the folder.
absl::StatusOr<Parts> LoadWithText(const ModelSource& source) {
  FolderOptions options = source.settings.folder;
  options.adds_text_output = true;
  FolderFiles files(source.path, source.other_files);
  INLAY_ASSIGN_OR_RETURN(const ModelFolder folder,
                         ReadModelFolder(files, options));
  Parts parts{.platform = folder.onnx_file.empty()
                              ? "safetensors"
                              : Session::PlatformOf(folder.onnx_file),
              .text = {.settings = folder.text,
                       .pooling = PoolingName(folder.poolings)}};
  INLAY_ASSIGN_OR_RETURN(const text::Tokenizer tokenizer,
                         ReadTokenizer(folder, files));
  parts.text.tokenizer = tokenizer;
  auto charge = source.runtime.ChargeMemory(tokenizer.bytes());
  if (!charge.ok()) return NameMemoryFlag(charge.status());
  parts.charge = *std::move(charge);

  auto session = LoadSession(source, source.path, {.folder = options});
  if (!session.ok()) {
    return absl::Status(
        session.status().code(),
        absl::StripPrefix(session.status().message(), source.path + ": "));
  }
  parts.session = *std::move(session);
  if (parts.session->outputs().back().name != kTextOutput) {
    parts.text.problem = Invalid(folder.lacks_pooling);
    return parts;
  }
  parts.hidden.outputs = 1;
  const std::vector<TensorSpec>& inputs = parts.session->inputs();
  if (std::ranges::count(inputs, kPromptTokensInput, &TensorSpec::name) != 0)
    parts.hidden.inputs = {{kPromptTokensInput, Tensor::Of<int64_t>({1}, {0})}};
  INLAY_ASSIGN_OR_RETURN(parts.text.width, TryText(*parts.session, parts.text));
  std::vector<std::string>& labels = parts.text.settings.labels;
  if (folder.text.scores && std::ssize(labels) != parts.text.width) {
    if (folder.has_classifier) {
      return Invalid("config.json has ", labels.size(),
                     " labels, but the model gives ", parts.text.width,
                     " scores");
    }
    labels.clear();  // Its modules make the scores, and name none.
    for (int64_t i = 0; i < parts.text.width; ++i)
      labels.push_back(absl::StrCat("LABEL_", i));
  }
  return parts;
}

// An export is a model in its own right, whatever is wrong with the files
// beside it.
absl::StatusOr<Parts> LoadExportAlone(const ModelSource& source,
                                      const std::string& file,
                                      const absl::Status& problem) {
  source.other_files.try_emplace(file, StampOf(file));
  absl::StatusOr<std::shared_ptr<const Session>> session =
      LoadSession(source, file);
  if (!session.ok()) return session.status();
  return Parts{
      .platform = Session::PlatformOf(file),
      .session = *std::move(session),
      .text = {.problem = Invalid("it takes no text: ", problem.message())}};
}

absl::StatusOr<Loaded> LoadFolder(const ModelSource& source) {
  const std::filesystem::path root = source.path;
  const auto has = [&](const std::string& name) {
    std::error_code error;
    return std::filesystem::is_regular_file(root / name, error);
  };
  const std::string name = OnnxFileName(source.settings.folder.onnx_variant);
  const bool has_own_export = has(name);
  absl::StatusOr<Parts> parts = LoadWithText(source);
  if (!parts.ok()) {
    const bool has_only_export =
        has("onnx/" + name) && !has("model.safetensors");
    if (!(has_own_export || has_only_export) ||
        absl::IsResourceExhausted(parts.status()))
      return Annotate(parts.status(), source.path);
    parts = LoadExportAlone(source,
                            has_own_export ? root / name : root / "onnx" / name,
                            parts.status());
    if (!parts.ok()) return parts.status();
  }
  const absl::Status problem = parts->text.problem;
  if (!problem.ok()) {
    Log(LogLevel::kWarning, "serving only a model's tensors",
        {{"model", source.name}, {"reason", problem.message()}});
  }
  const auto shared = std::make_shared<Parts>(*std::move(parts));
  const std::shared_ptr<const TextModel> text(shared, &shared->text);
  Loaded loaded{
      .platform = shared->platform,
      .servable = ServeTensors(shared->session, shared->hidden),
      .alternative = ServeText(shared->session, text, source.runtime.threads()),
      .text = text};
  const bool shows_text = source.config_input.empty()
                              ? !has_own_export && problem.ok()
                              : source.config_input == kTextInput ||
                                    source.config_input == kTextPairInput;
  if (!shows_text) return loaded;
  if (problem.ok()) {
    std::swap(loaded.servable, loaded.alternative);
    return loaded;
  }
  // The export itself may have an input of that name.
  const std::vector<TensorSpec>& inputs = shared->session->inputs();
  if (std::ranges::count(inputs, source.config_input, &TensorSpec::name) != 0)
    return loaded;
  return Annotate(problem, source.path);
}

constexpr absl::string_view kFolderConfigNames[] = {
    "onnxruntime", "onnxruntime_onnx", "onnx_onnxv1", "safetensors"};

}  // namespace

extern const Backend kFolderBackend = {.config_names = kFolderConfigNames,
                                       .load = LoadFolder};

}  // namespace inlay
