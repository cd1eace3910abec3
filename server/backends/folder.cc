// A Hugging Face folder: one session, which serves both tensors, and text or
// images.
#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/strip.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/backends/generator.h"
#include "server/backends/graph.h"
#include "server/backends/image.h"
#include "server/backends/text.h"
#include "server/backends/tokenizer.h"
#include "server/base/log.h"
#include "server/model/generation.h"

namespace inlay {
namespace {

std::string PoolingName(absl::Span<const Pooling> poolings) {
  for (const auto& [name, pooling] : kPoolingNames) {
    if (poolings.size() == 1 && poolings[0] == pooling) return name;
  }
  return "other";
}

// A session, and what is known of the text or the images that it takes.
struct Parts {
  const char* platform;
  std::shared_ptr<const Session> session;
  HiddenTensors hidden;
  TextModel text;
  std::unique_ptr<Servable> image_classifier;  // If set, `text` means nothing.
  std::unique_ptr<Servable> generator;  // If set, it is the only servable.
};

absl::Status AddText(const ModelFolder& folder, Parts& parts) {
  if (parts.session->outputs().back().name != kTextOutput) {
    parts.text.problem = Invalid(folder.lacks_pooling);
    return absl::OkStatus();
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
  return absl::OkStatus();
}

// Errors do not name the folder.
absl::StatusOr<Parts> LoadWhole(const ModelSource& source) {
  FolderOptions options = source.settings.folder;
  options.adds_text_output = true;
  FolderFiles files(source.path, source.other_files);
  INLAY_ASSIGN_OR_RETURN(const ModelFolder folder,
                         ReadModelFolder(files, options));
  // A config that lists the graph's own inputs asks for its tensors.
  const std::string input = source.config.first_input();
  options.generates =
      folder.generation && (input.empty() || input == kPromptsInput);
  options.adds_text_output = !options.generates;
  Parts parts{.platform = folder.onnx_file.empty()
                              ? "safetensors"
                              : Session::PlatformOf(folder.onnx_file),
              .text = {.settings = folder.text,
                       .pooling = PoolingName(folder.poolings)}};
  if (!folder.image) {
    INLAY_ASSIGN_OR_RETURN(const text::Tokenizer tokenizer,
                           ReadTokenizer(folder, files));
    parts.text.tokenizer = tokenizer;
    auto charge = source.runtime.ChargeMemory(tokenizer.bytes());
    if (!charge.ok()) return NameMemoryFlag(charge.status());
    parts.text.charge = *std::move(charge);
  }
  auto session = LoadSession(source, source.path, {.folder = options});
  if (!session.ok()) {
    return absl::Status(
        session.status().code(),
        absl::StripPrefix(session.status().message(), source.path + ": "));
  }
  parts.session = *std::move(session);
  if (options.generates) {
    INLAY_ASSIGN_OR_RETURN(
        parts.generator,
        ServeGenerator(source, parts.session, folder.generation.value(),
                       parts.text.tokenizer.value()));
    parts.text.generates = true;
    parts.text.problem = Invalid(
        "it generates text, at /v1/chat/completions and /v1/completions; to "
        "embed with it, start the server with --pooling last");
  } else if (folder.image) {
    INLAY_ASSIGN_OR_RETURN(parts.image_classifier,
                           ServeImageClassifier(source, parts.session,
                                                *folder.image, folder.text));
  } else {
    INLAY_RETURN_IF_ERROR(AddText(folder, parts));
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
  return Parts{.platform = Session::PlatformOf(file),
               .session = *std::move(session),
               .text = {.problem = Invalid("it takes only tensors: ",
                                           problem.message())}};
}

absl::StatusOr<Loaded> LoadFolder(const ModelSource& source) {
  const std::filesystem::path root = source.path;
  const auto has = [&](const std::string& name) {
    std::error_code error;
    return std::filesystem::is_regular_file(root / name, error);
  };
  const std::string name = OnnxFileName(source.settings.folder.onnx_variant);
  const bool has_own_export = has(name);
  absl::StatusOr<Parts> parts = LoadWhole(source);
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
  if (parts->generator) {
    return Loaded{.platform = parts->platform,
                  .servable = std::move(parts->generator),
                  .text = std::make_shared<TextModel>(std::move(parts->text))};
  }
  const absl::Status problem = parts->text.problem;
  if (!problem.ok()) {
    Log(LogLevel::kWarning, "serving only a model's tensors",
        {{"model", source.name}, {"reason", problem.message()}});
  }
  Loaded loaded{.platform = parts->platform,
                .servable = ServeTensors(parts->session, parts->hidden),
                .alternative = std::move(parts->image_classifier)};
  loaded.classifies_images = loaded.alternative != nullptr;
  if (!loaded.classifies_images) {
    loaded.text = std::make_shared<TextModel>(std::move(parts->text));
    loaded.alternative =
        ServeText(parts->session, loaded.text, source.runtime.threads());
  }
  const std::string input = source.config.first_input();
  const auto takes_input = [&](const Servable& servable) {
    return std::ranges::count(servable.signature().inputs, input,
                              &TensorSpec::name) != 0;
  };
  if (input.empty() ? has_own_export || !problem.ok()
                    : !takes_input(*loaded.alternative))
    return loaded;
  if (problem.ok()) std::swap(loaded.servable, loaded.alternative);
  // The export itself may have an input of that name.
  if (input.empty() || takes_input(*loaded.servable)) return loaded;
  return Annotate(problem, source.path);
}

constexpr absl::string_view kFolderConfigNames[] = {
    "onnxruntime", "onnxruntime_onnx", "onnx_onnxv1", "openvino",
    "safetensors"};

}  // namespace

extern const Backend kFolderBackend = {.config_names = kFolderConfigNames,
                                       .load = LoadFolder};

}  // namespace inlay
