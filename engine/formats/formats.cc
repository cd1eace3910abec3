#include "engine/formats/formats.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/formats/git_lfs.h"
#include "engine/formats/hugging_face/reader.h"
#include "engine/formats/mnn/reader.h"
#include "engine/formats/onnx/reader.h"
#include "engine/formats/tflite/reader.h"
#include "engine/formats/trees/booster.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr Format kXgboost = {".ubj", "xgboost", ReadXgboost};
constexpr Format kLightGbm = {".txt", "lightgbm", ReadLightGbm};
constexpr Format kOnnx = {".onnx", "onnx_onnxv1", ReadOnnx};
constexpr Format kFormats[] = {kOnnx,
                               {".mnn", "mnn", ReadMnn},
                               {".tflite", "tensorflow_lite", ReadTflite},
                               kXgboost};

bool HasExtension(const std::string& path,
                  std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* extension) {
    return absl::EndsWithIgnoreCase(path, extension);
  });
}

absl::StatusOr<std::string> StartOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    return absl::PermissionDeniedError(std::generic_category().message(errno));
  std::string start(128, '\0');
  file.read(start.data(), std::ssize(start));
  return start;
}

// Without a byte-order mark, or spaces.
absl::string_view TextOfStart(absl::string_view start) {
  return absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(start, "\xEF\xBB\xBF"));
}

const Format* FormatOfTrees(absl::string_view start) {
  start = TextOfStart(start);
  if (absl::StartsWith(start, "tree") && absl::StrContains(start, "version=v"))
    return &kLightGbm;
  // XGBoost's files of settings have a learner too, but begin with neither.
  if (absl::StartsWith(start, "{") && absl::StrContains(start, "learner") &&
      (absl::StrContains(start, "attributes") ||
       absl::StrContains(start, "version")))
    return &kXgboost;
  return nullptr;
}

// For a file that is said to be a model, whatever its name.
absl::StatusOr<const Format*> ChooseFormat(const std::string& path,
                                           bool is_onnx) {
  INLAY_ASSIGN_OR_RETURN(const std::string start, StartOf(path));
  INLAY_RETURN_IF_ERROR(RefuseLfsPointer(start));
  // The opcode that names a pickle's protocol, from 2 to 5.
  // A FlatBuffer may begin so too.
  if ((start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
       !HasExtension(path, {".mnn", ".tflite"})) ||
      HasExtension(path, {".joblib", ".pickle", ".pkl"})) {
    return Invalid(
        "it is a pickle, which can run code, and is never read. Save the model "
        "with "
        "model.save_model(\"model.json\") for XGBoost, "
        "model.booster_.save_model(\"model.txt\") for LightGBM, or "
        "onnx.save(skl2onnx.to_onnx(model, X[:1].astype(\"float32\")), "
        "\"model.onnx\") for "
        "scikit-learn");
  }
  const Format* format = FormatOf(path);
  if (start.substr(4, 4) == "TFL3" &&
      (format == nullptr || format->read != ReadTflite))
    return Invalid("this is a TFLite model; give it the extension .tflite");
  if (format == nullptr) format = FormatOfTrees(start);
  if (format != nullptr) return format;
  if (is_onnx) return &kOnnx;
  if (absl::StartsWith(TextOfStart(start), "{") ||
      absl::StartsWith(TextOfStart(start), "["))
    return &kXgboost;
  if (absl::StartsWith(start, "booster["))
    return Invalid("it is from XGBoost's dump_model(); use save_model()");
  if (absl::StartsWith(start, "\xFF\xFE"))
    return Invalid("it is UTF-16; expected UTF-8");
  return Invalid(
      "expected the extension .onnx, .mnn or .tflite, or what save_model() "
      "writes in XGBoost or LightGBM",
      HasExtension(path, {".bin", ".bst", ".model"})
          ? "; XGBoost's old binary format must be saved again, as model.json"
          : "");
}

absl::StatusOr<Graph> ReadModelFile(const std::string& path,
                                    MemoryBudget& memory, FileStamps& files,
                                    const ReadOptions& options) {
  ModelSource source{.path = path,
                     .charge = {memory, MemoryBudget::Use::kWeights},
                     .files = files,
                     .options = options};
  source.Note(path);
  std::error_code error;
  const auto size =
      static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) return absl::NotFoundError(error.message());
  if (size == 0) return Invalid("the file is empty");
  INLAY_ASSIGN_OR_RETURN(const Format* format,
                         ChooseFormat(path, options.is_onnx));
  if (options.fil && format->read != ReadXgboost &&
      format->read != ReadLightGbm)
    return Invalid(
        "the backend \"fil\" is for XGBoost's and LightGBM's own files");
  INLAY_RETURN_IF_ERROR(source.charge.Add(source.size = size));
  return format->read(source);
}

}  // namespace

const Format* FormatOf(const std::string& path) {
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return absl::EndsWithIgnoreCase(path, format.extension);
  });
  if (found != std::end(kFormats)) return found;
  std::error_code error;
  if (!HasExtension(
          path, {".bin", ".bst", ".json", ".lgb", ".model", ".txt", ".xgb"}) ||
      !std::filesystem::is_regular_file(path, error))
    return nullptr;
  return FormatOfTrees(StartOf(path).value_or(""));
}

absl::StatusOr<Graph> ReadModel(const std::string& path, MemoryBudget& memory,
                                FileStamps& files, const ReadOptions& options) {
  files.clear();
  std::error_code error;
  if (!std::filesystem::is_directory(path, error))
    return ReadModelFile(path, memory, files, options);
  return ReadFolder(path, options.folder, memory, files,
                    [&](const std::string& file) {
                      return ReadModelFile(file, memory, files, options);
                    });
}

}  // namespace inlay
