#include "server/model_files.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "engine/session.h"
#include "engine/tensor/status.h"
#include "server/names.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

constexpr char kStem[] = "model";
constexpr char kFileName[] = "model.onnx";  // If a version has none.

bool IsModel(const fs::path& name) {
  return Session::PlatformOf(name) != nullptr;
}

bool IsStandard(const fs::path& name) {
  return name.stem() == kStem && IsModel(name);
}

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

// `beside` lists the file's own folder.
ModelFile Describe(const fs::path& root, const fs::path& file,
                   absl::Span<const fs::path> beside) {
  const fs::path path = root / file;
  ModelFile found{
      .path = path, .shown = ValidUtf8(file.string()), .stamps = {{path, {}}}};
  const std::string prefix = IsStandard(file) && file.has_parent_path()
                                 ? ""
                                 : file.stem().string() + ".";
  for (auto entry = std::ranges::lower_bound(beside, fs::path(prefix));
       entry != beside.end() && entry->native().starts_with(prefix); ++entry) {
    const fs::path other = path.parent_path() / *entry;
    if (!IsModel(*entry) && !IsFolder(other)) found.stamps[other] = {};
  }
  return found.Restamped();
}

ModelFile Describe(const fs::path& root, fs::path file) {
  if (IsFolder(root / file)) file /= kFileName;
  const auto beside = VisibleEntries(fs::absolute(root / file).parent_path());
  return Describe(root, file, beside.value_or(std::vector<fs::path>()));
}

void Add(const ModelFile& file, int64_t version, ModelFiles& files) {
  const auto [entry, added] = files.emplace(version, file);
  if (!added) entry->second.rival = file.shown;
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
    if (IsStandard(entry)) Add(Describe(root, model / entry), 1, files);
    const std::optional<int64_t> version = VersionOf(entry);
    const fs::path folder = root / model / entry;
    if (version && (IsFolder(folder) || IsBrokenLink(folder))) {
      std::vector<fs::path> names =
          VisibleEntries(folder).value_or(std::vector<fs::path>());
      std::erase_if(names, std::not_fn(IsStandard));
      if (names.empty()) names.emplace_back(kFileName);
      for (const fs::path& name : names)
        Add(Describe(root, model / entry / name), *version, files);
    }
  }
  return true;
}

}  // namespace

ModelFile ModelFile::Restamped() const {
  ModelFile now = *this;
  for (auto& [name, stamp] : now.stamps) stamp = StampOf(name);
  return now;
}

absl::StatusOr<std::map<std::string, ModelFiles>> ListModels(
    const std::string& path, const std::map<std::string, ModelFiles>& before) {
  const fs::path root = path;
  std::map<std::string, ModelFiles> models;
  std::error_code error;
  const fs::file_status status = fs::status(root, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  if (!fs::is_directory(status)) {
    Add(Describe(root.parent_path(), root.filename()), 1,
        models[ValidUtf8(root.stem().string())]);
    return models;
  }

  INLAY_ASSIGN_OR_RETURN(const auto entries, VisibleEntries(root));
  for (const fs::path& entry : entries) {
    if (IsModel(entry) && !IsFolder(root / entry)) {
      Add(Describe(root, entry, entries), 1,
          models[ValidUtf8(entry.stem().string())]);
    } else if (IsFolder(root / entry) || IsBrokenLink(root / entry)) {
      const std::string name = ValidUtf8(entry.string());
      if (AddVersions(root, entry, models[name]) || !before.contains(name))
        continue;
      models[name] = before.at(name);
      for (auto& [version, file] : models[name]) file = file.Restamped();
    }
  }
  std::erase_if(models, [](const auto& model) { return model.second.empty(); });
  return models;
}

}  // namespace inlay
