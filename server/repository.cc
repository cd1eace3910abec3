#include "server/repository.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/tensor/status.h"
#include "server/names.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<fs::path>> ModelFiles(const fs::path& path) {
  std::error_code error;
  // Loading says what is wrong with a path that is no folder.
  if (!fs::is_directory(path, error)) return std::vector{path};

  std::vector<fs::path> files;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    if (file.extension() == ".onnx" &&
        !file.filename().string().starts_with('.')) {
      files.push_back(file);
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), path.string());
  if (files.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the folder ", Quote(path.string()),
                     " has no .onnx files; name a model file, or a folder that "
                     "holds some"));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

absl::StatusOr<Repository> Repository::Load(const std::string& path,
                                            Runtime& runtime) {
  INLAY_ASSIGN_OR_RETURN(const std::vector<fs::path> files, ModelFiles(path));
  Repository repository;
  for (const fs::path& file : files) {
    INLAY_ASSIGN_OR_RETURN(auto session, Session::Load(file, runtime));
    const std::string name = file.stem();
    repository.models_[name] =
        std::make_shared<Model>(Model{.name = name,
                                      .version = "1",
                                      .platform = "onnx_onnxv1",
                                      .session = std::move(session)});
  }
  return repository;
}

absl::StatusOr<ModelHandle> Repository::Find(const std::string& name,
                                             const std::string& version) const {
  const auto found = models_.find(name);
  if (found == models_.end()) {
    const auto append = [](std::string* text, const auto& entry) {
      text->append(Quote(entry.first));
    };
    return absl::NotFoundError(
        absl::StrCat("unknown model ", Quote(name), "; the server has ",
                     absl::StrJoin(models_, ", ", append)));
  }
  const ModelHandle& model = found->second;
  if (!version.empty() && version != model->version) {
    return absl::NotFoundError(
        absl::StrCat("model ", Quote(name), " has no version ", Quote(version),
                     "; it has ", Quote(model->version)));
  }
  return model;
}

std::vector<ModelHandle> Repository::models() const {
  std::vector<ModelHandle> models;
  models.reserve(models_.size());
  for (const auto& [name, model] : models_) models.push_back(model);
  return models;
}

}  // namespace inlay
