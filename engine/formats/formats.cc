#include "engine/formats/formats.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/match.h"
#include "engine/formats/git_lfs.h"
#include "engine/formats/hugging_face/reader.h"
#include "engine/formats/mnn/reader.h"
#include "engine/formats/onnx/reader.h"
#include "engine/formats/tflite/reader.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr Format kFormats[] = {{".onnx", "onnx_onnxv1", ReadOnnx},
                               {".mnn", "mnn", ReadMnn},
                               {".tflite", "tensorflow_lite", ReadTflite}};

// Refuses what its first bytes show to be something else.
absl::Status CheckStart(const std::string& path, const Format& format) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    return absl::PermissionDeniedError(std::generic_category().message(errno));
  std::string start(32, '\0');
  file.read(start.data(), std::ssize(start));
  INLAY_RETURN_IF_ERROR(RefuseLfsPointer(start));
  if (start.substr(4, 4) == "TFL3" && format.read != ReadTflite) {
    return Invalid("this is a TFLite model; give it the extension .tflite");
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> ReadModelFile(const std::string& path,
                                    MemoryBudget& memory, FileStamps& files) {
  ModelSource source{.path = path,
                     .charge = {memory, MemoryBudget::Use::kWeights},
                     .files = files};
  source.Note(path);
  std::error_code error;
  const auto size =
      static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) return absl::NotFoundError(error.message());
  const Format* format = FormatOf(path);
  if (format == nullptr)
    return Invalid("expected the extension .onnx, .mnn or .tflite");
  if (size == 0) return Invalid("the file is empty");
  INLAY_RETURN_IF_ERROR(CheckStart(path, *format));
  INLAY_RETURN_IF_ERROR(source.charge.Add(source.size = size));
  return format->read(source);
}

}  // namespace

const Format* FormatOf(const std::string& path) {
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return absl::EndsWithIgnoreCase(path, format.extension);
  });
  return found != std::end(kFormats) ? found : nullptr;
}

absl::StatusOr<Graph> ReadModel(const std::string& path, MemoryBudget& memory,
                                FileStamps& files,
                                const FolderOptions& options) {
  files.clear();
  std::error_code error;
  if (!std::filesystem::is_directory(path, error))
    return ReadModelFile(path, memory, files);
  return ReadFolder(path, options, memory, files, [&](const std::string& file) {
    return ReadModelFile(file, memory, files);
  });
}

}  // namespace inlay
