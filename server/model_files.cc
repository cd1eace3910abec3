#include "server/model_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"
#include "server/names.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

constexpr char kFileName[] = "model.onnx";

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// In order of name.
absl::StatusOr<std::vector<fs::path>> VisibleEntries(const fs::path& folder) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (!name.native().starts_with('.')) names.push_back(name);
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  std::ranges::sort(names);
  return names;
}

// As in Triton, a number with a sign or leading zeros is no version.
std::optional<int64_t> VersionOf(const std::string& name) {
  int64_t version = 0;
  const bool valid = absl::SimpleAtoi(name, &version) && version >= 0 &&
                     absl::StrCat(version) == name;
  return valid ? std::optional(version) : std::nullopt;
}

void Add(const fs::path& root, fs::path file, int64_t version,
         ModelFiles& files) {
  if (IsFolder(root / file)) file /= kFileName;
  const std::string shown = ValidUtf8(file.string());
  const auto [entry, added] =
      files.emplace(version, ModelFile{.path = root / file,
                                       .shown = shown,
                                       .stamp = StampOf(root / file)});
  if (!added) entry->second.rival = shown;
}

bool IsBrokenLink(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored) && !fs::exists(path, ignored);
}

// Returns false if the model's folder cannot be read.
bool AddVersions(const fs::path& root, const fs::path& model,
                 ModelFiles& files) {
  const auto entries = VisibleEntries(root / model);
  if (!entries.ok()) return false;
  for (const fs::path& entry : *entries) {
    if (entry == kFileName) Add(root, model / entry, 1, files);
    const std::optional<int64_t> version = VersionOf(entry);
    const fs::path folder = root / model / entry;
    if (version && (IsFolder(folder) || IsBrokenLink(folder))) {
      Add(root, model / entry / kFileName, *version, files);
    }
  }
  return true;
}

}  // namespace

FileStamp StampOf(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return {};
  return {static_cast<int64_t>(info.st_ino),
          info.st_size,
          info.st_mtim.tv_sec,
          info.st_mtim.tv_nsec,
          info.st_ctim.tv_sec,
          info.st_ctim.tv_nsec};
}

absl::StatusOr<std::map<std::string, ModelFiles>> ListModels(
    const std::string& path, const std::map<std::string, ModelFiles>& before) {
  const fs::path root = path;
  std::map<std::string, ModelFiles> models;
  std::error_code error;
  const fs::file_status status = fs::status(root, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  if (!fs::is_directory(status)) {
    Add(root.parent_path(), root.filename(), 1,
        models[ValidUtf8(root.stem().string())]);
    return models;
  }

  INLAY_ASSIGN_OR_RETURN(const auto entries, VisibleEntries(root));
  for (const fs::path& entry : entries) {
    if (entry.extension() == ".onnx" && !IsFolder(root / entry)) {
      Add(root, entry, 1, models[ValidUtf8(entry.stem().string())]);
    } else if (IsFolder(root / entry) || IsBrokenLink(root / entry)) {
      const std::string name = ValidUtf8(entry.string());
      if (AddVersions(root, entry, models[name]) || !before.contains(name))
        continue;
      models[name] = before.at(name);
      for (auto& [version, file] : models[name])
        file.stamp = StampOf(file.path);
    }
  }
  std::erase_if(models, [](const auto& model) { return model.second.empty(); });
  return models;
}

}  // namespace inlay
