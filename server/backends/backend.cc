#include "server/backends/backend.h"

#include <filesystem>

#include "engine/formats/hugging_face/model_folder.h"

namespace inlay {

extern const Backend kEnsembleBackend;
extern const Backend kFolderBackend;
extern const Backend kGraphBackend;
extern const Backend kImagePreprocessorBackend;
extern const Backend kTokenizerBackend;

namespace {

constexpr const Backend* kFileBackends[] = {&kGraphBackend};
// A tokeniser's files alone may be a folder that is still being copied.
constexpr const Backend* kNamedBackends[] = {
    &kEnsembleBackend, &kImagePreprocessorBackend, &kTokenizerBackend};

const Backend* BackendOfFile(const std::string& path) {
  for (const Backend* backend : kFileBackends) {
    if (backend->takes_file(path)) return backend;
  }
  return nullptr;
}

}  // namespace

bool IsModelFile(const std::string& path) {
  return BackendOfFile(path) != nullptr;
}

bool IsModelFolder(const std::string& path, const LoadSettings& settings) {
  return IsModelFolder(path, settings.folder.onnx_variant);
}

const Backend& BackendOf(const std::string& path, const Declaration& config) {
  for (const Backend* backend : kNamedBackends) {
    if (backend->config_names[0] == config.backend) return *backend;
  }
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return kFolderBackend;
  const Backend* backend = BackendOfFile(path);
  return backend != nullptr ? *backend : kGraphBackend;
}

}  // namespace inlay
