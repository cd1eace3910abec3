#include "server/repository/model_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"
#include "server/backends/backend.h"
#include "server/base/text.h"
#include "server/config/config.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

constexpr char kStem[] = "model";
constexpr char kFileName[] = "model.onnx";  // If a version has none.
constexpr char kGivenConfig[] = "the parameter \"config\"";

bool IsModel(const fs::path& path) { return IsModelFile(path); }

bool IsStandard(const fs::path& path) {
  return path.stem() == kStem && IsModel(path);
}

// An export is often kept beside the file of trees that it was made from, which
// is then no rival to it.
constexpr const char* kExports[] = {".onnx", ".mnn", ".tflite"};

bool IsExport(const fs::path& name) {
  return std::ranges::any_of(kExports, [&](const char* extension) {
    return absl::EndsWithIgnoreCase(name.native(), extension);
  });
}

bool HasExportBeside(const fs::path& path) {
  return !IsExport(path) &&
         std::ranges::any_of(kExports, [&](const char* extension) {
           return StampOf(fs::path(path).replace_extension(extension)) !=
                  FileStamp();
         });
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
  std::ranges::sort(names, {}, &fs::path::native);
  return names;
}

// As in Triton, a number with a sign or leading zeros is no version.
std::optional<int64_t> VersionOf(const std::string& name) {
  int64_t version = 0;
  const bool valid = absl::SimpleAtoi(name, &version) && version >= 0 &&
                     absl::StrCat(version) == name;
  return valid ? std::optional(version) : std::nullopt;
}

std::pair<uint64_t, uint64_t> IdentityOf(const fs::path& folder) {
  struct stat info{};
  if (stat(folder.c_str(), &info) != 0) return {};
  return {info.st_dev, info.st_ino};
}

// A snapshot in Hugging Face's cache, models--OWNER--NAME/snapshots/COMMIT,
// goes by NAME.
std::string NameOfFolder(const fs::path& folder) {
  std::error_code ignored;
  const fs::path path =
      (fs::absolute(folder, ignored) / "").lexically_normal().parent_path();
  const std::string repository = path.parent_path().parent_path().filename();
  if (path.parent_path().filename() != "snapshots" ||
      !repository.starts_with("models--"))
    return ValidUtf8(path.filename().string());
  return ValidUtf8(repository.substr(repository.rfind("--") + 2));
}

// `file` is within `root`. If it `is_folder`, of Hugging Face's, it may be
// empty.
ModelFile Describe(const fs::path& root, fs::path file,
                   bool is_folder = false) {
  if (!is_folder && IsFolder(root / file)) file /= kFileName;
  const fs::path path = root / file;
  // A folder's other files are known once it has been read.
  const fs::path stamped = is_folder ? path / "config.json" : path;
  ModelFile found{
      .path = path,
      .shown = file.empty() ? NameOfFolder(root) : ValidUtf8(file.string()),
      .stamps = {{stamped, StampOf(stamped)}}};
  found.folders[root] = IdentityOf(root);
  if (file.has_parent_path() || (is_folder && !file.empty())) {
    const fs::path model = root / *file.begin();
    found.folders[model] = IdentityOf(model);
  }
  return found;
}

bool HasLostItsMount(const ModelFile& file) {
  return std::ranges::any_of(file.folders, [](const auto& entry) {
    std::error_code error;
    return IdentityOf(entry.first) != entry.second &&
           fs::is_empty(entry.first, error) && !error;
  });
}

ModelFiles Restamped(ModelFiles files) {
  for (auto& [version, file] : files) file = file.Restamped();
  return files;
}

void Add(const ModelFile& file, int64_t version, ModelFiles& files) {
  const auto [entry, added] = files.emplace(version, file);
  if (!added) entry->second.rival = file.shown;
}

bool IsBrokenLink(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored) && !fs::exists(path, ignored);
}

// Windows hides the extension that Notepad adds.
bool IsConfig(const fs::path& name) {
  return absl::EqualsIgnoreCase(name.native(), "config.pbtxt") ||
         absl::EqualsIgnoreCase(name.native(), "config.pbtxt.txt");
}

// Those among a folder's entries that may be its model.
std::vector<fs::path> Candidates(const fs::path& folder,
                                 const VersionPolicy& policy, bool any_name) {
  std::vector<fs::path> names =
      VisibleEntries(folder).value_or(std::vector<fs::path>());
  if (!policy.file_name.empty()) {
    std::erase_if(
        names, [&](const fs::path& name) { return name != policy.file_name; });
  } else {
    const auto is_other = [](const fs::path& name) {
      return name.stem() != kStem;
    };
    if (!any_name) std::erase_if(names, is_other);
    std::erase_if(
        names, [&](const fs::path& name) { return !IsModel(folder / name); });
    if (std::ranges::any_of(names, IsExport))
      std::erase_if(names, std::not_fn(IsExport));
    if (!std::ranges::all_of(names, is_other)) std::erase_if(names, is_other);
  }
  return names;
}

bool IsVersionFolder(const fs::path& path) {
  return VersionOf(path.filename()) && (IsFolder(path) || IsBrokenLink(path));
}

// Whether it is served as a Hugging Face folder, and not by one of its
// `candidates`. Its own export does not count against that.
bool IsServedWhole(const fs::path& folder,
                   const std::vector<fs::path>& candidates,
                   const LoadSettings& settings) {
  const auto is_version = [&](const fs::path& entry) {
    return IsVersionFolder(folder / entry);
  };
  const auto is_export = [&](const fs::path& name) {
    return (name == kFileName ||
            name == OnnxFileName(settings.folder.onnx_variant)) &&
           !IsFolder(folder / name);
  };
  return IsModelFolder(folder, settings) &&
         std::ranges::all_of(candidates, is_export) &&
         std::ranges::none_of(
             VisibleEntries(folder).value_or(std::vector<fs::path>()),
             is_version);
}

// Whether an entry of a Hugging Face folder is its export or a checkpoint, and
// so no other model.
bool IsPartOfFolder(const fs::path& path, const LoadSettings& settings) {
  const fs::path name = path.filename();
  if (!IsFolder(path))
    return IsStandard(path) ||
           name == OnnxFileName(settings.folder.onnx_variant);
  return name == "onnx" || (IsModelFolder(path, settings) &&
                            StampOf(path / kFileName) == FileStamp());
}

// A file that has only what all of a model's versions share.
ModelFile FindConfig(const fs::path& root, const fs::path& model,
                     const std::vector<fs::path>& entries,
                     const LoadSettings& settings, const std::string& json) {
  ModelFile shared;
  const auto found = std::ranges::find_if(entries, IsConfig);
  fs::path name = fs::path("configs") / (settings.config_name + ".pbtxt");
  if (settings.config_name.empty() ||
      StampOf(root / model / name) == FileStamp()) {
    if (found == entries.end() && json.empty()) return shared;
    name = found == entries.end() ||
                   std::ranges::count(entries, "config.pbtxt") != 0
               ? "config.pbtxt"
               : *found;
  }
  shared.config = {
      .path = root / model / name, .folder = root / model, .json = json};
  shared.config_shown =
      json.empty() ? ValidUtf8((model / name).string()) : kGivenConfig;
  // Before it is read, so that a change meanwhile is seen.
  if (json.empty())
    shared.stamps[shared.config.path] = StampOf(shared.config.path);
  shared.version_policy = ReadVersionPolicy(shared.config);
  for (const std::string& data : shared.version_policy.data_files)
    shared.stamps[root / model / data] = StampOf(root / model / data);
  return shared;
}

// Returns false if the model's folder cannot be read. `model` is empty if that
// is `root` itself. `json` is the config that it was given, or empty.
bool AddVersions(const fs::path& root, const fs::path& model,
                 LoadSettings settings, bool any_name, const std::string& json,
                 ModelFiles& files) {
  const auto entries = VisibleEntries(root / model);
  if (!entries.ok()) return false;
  const ModelFile shared = FindConfig(root, model, *entries, settings, json);
  settings.folder.onnx_variant =
      shared.version_policy.onnx_variant.value_or(settings.folder.onnx_variant);
  bool found = false;
  const auto add = [&](const fs::path& path, int64_t version,
                       bool is_folder = false) {
    ModelFile file = Describe(root, path, is_folder);
    file.stamps.insert(shared.stamps.begin(), shared.stamps.end());
    file.config = shared.config;
    file.config_shown = shared.config_shown;
    file.version_policy = shared.version_policy;
    if (!shared.version_policy.steps.empty()) file.shown = shared.config_shown;
    Add(file, version, files);
    found = true;
  };
  const std::string usual = shared.version_policy.file_name.empty()
                                ? kFileName
                                : shared.version_policy.file_name;
  // Returns whether it found any.
  const auto add_contents = [&](const fs::path& folder, int64_t version,
                                bool may_be_any) {
    const std::vector<fs::path> names =
        Candidates(root / folder, shared.version_policy, may_be_any);
    if (shared.version_policy.file_name.empty() &&
        IsServedWhole(root / folder, names, settings)) {
      add(folder, version, /*is_folder=*/true);
      return true;
    }
    for (const fs::path& name : names) add(folder / name, version);
    // So that it is refused with its reason, and not as a missing file.
    for (const char* other : {"model.joblib", "model.pkl", "model.py"}) {
      if (!names.empty() || folder == model ||
          !shared.version_policy.file_name.empty() ||
          StampOf(root / folder / other) == FileStamp())
        continue;
      add(folder / other, version);
      return true;
    }
    return !names.empty();
  };
  // Triton reads nothing but versions' folders.
  if (!settings.policies.tritons_configs ||
      !IsVersionFolder(root / model / "1"))
    add_contents(model, 1, any_name);
  for (const fs::path& entry : *entries) {
    if (!IsVersionFolder(root / model / entry)) continue;
    const int64_t version = VersionOf(entry).value_or(0);
    if (!add_contents(model / entry, version, /*may_be_any=*/true))
      add(model / entry / usual, version);
  }
  // So that a version with no folder, or a config with no model, gets its
  // reason.
  for (const int64_t version :
       shared.version_policy.only.value_or(std::set<int64_t>())) {
    if (!files.contains(version))
      add(model / absl::StrCat(version) / usual, version);
  }
  if (!found && !shared.config.path.empty()) add(model / "1" / usual, 1);
  return true;
}

absl::Status AddModels(const std::string& path, const ModelOptions& options,
                       const Listing& before, const std::string* wanted,
                       const GivenConfigs& configs, Listing& models) {
  const std::string& only_name = options.name;
  const auto add_versions = [&](const fs::path& model, const std::string& name,
                                bool any_name) {
    const auto given = configs.find(name);
    return AddVersions(path, model, options.settings, any_name,
                       given != configs.end() ? given->second : "",
                       models[name]);
  };
  const LoadSettings& settings = options.settings;
  if (absl::StrContains(path, "://"))
    return Unsupported(path,
                       ": only local folders and hf:// are supported; mount it "
                       "or copy it first");
  const fs::path root = path;
  std::error_code error;
  const fs::file_status status = fs::status(root, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  if (!fs::is_directory(status)) {
    Add(Describe(root.parent_path(), root.filename()), 1,
        models[ValidUtf8(only_name.empty() ? root.stem().string()
                                           : only_name)]);
    return absl::OkStatus();
  }

  if (std::ranges::count(options.snapshots, path) != 0) {
    Add(Describe(root, "", /*is_folder=*/true), 1,
        models[only_name.empty() ? NameOfFolder(root) : ValidUtf8(only_name)]);
    return absl::OkStatus();
  }

  INLAY_ASSIGN_OR_RETURN(const auto entries, VisibleEntries(root));
  if (!only_name.empty() &&
      add_versions("", ValidUtf8(only_name), /*any_name=*/true) &&
      !models[ValidUtf8(only_name)].empty())
    return absl::OkStatus();
  // Other models may lie in a Hugging Face folder.
  const bool is_whole = IsServedWhole(root, {}, settings);
  if (is_whole) add_versions("", NameOfFolder(root), /*any_name=*/false);
  for (const fs::path& entry : entries) {
    if (is_whole && IsPartOfFolder(root / entry, settings)) continue;
    if (wanted != nullptr && !ValidUtf8(entry.native()).starts_with(*wanted))
      continue;
    // A file of trees is known by its content, which it may lack for a moment.
    const auto earlier = before.find(ValidUtf8(entry.stem().string()));
    const bool was_listed =
        earlier != before.end() && !earlier->second.empty() &&
        earlier->second.begin()->second.path == root / entry;
    if ((was_listed || IsModel(root / entry)) && !IsFolder(root / entry)) {
      if (HasExportBeside(root / entry)) continue;
      Add(Describe(root, entry), 1, models[ValidUtf8(entry.stem().string())]);
    } else if (IsFolder(root / entry) || IsBrokenLink(root / entry)) {
      const std::string name = ValidUtf8(entry.string());
      if (add_versions(entry, name, /*any_name=*/false) ||
          !before.contains(name))
        continue;
      models[name] = Restamped(before.at(name));
    }
  }
  return absl::OkStatus();
}

FileStamps Restamp(FileStamps files) {
  for (auto& [path, stamp] : files) stamp = StampOf(path);
  return files;
}

void KeepWeights(const ModelFiles& before, ModelFiles& files) {
  for (auto& [version, file] : files) {
    const auto earlier = before.find(version);
    if (earlier != before.end() && earlier->second.path == file.path)
      file.weights = Restamp(earlier->second.weights);
  }
}

}  // namespace

ModelFile ModelFile::Restamped() const {
  ModelFile now = *this;
  now.stamps = Restamp(stamps);
  now.weights = Restamp(weights);
  return now;
}

std::set<std::string> ModelFile::Paths() const {
  std::set<std::string> paths;
  for (const auto& [name, stamp] : stamps) paths.insert(name);
  for (const auto& [name, stamp] : weights) paths.insert(name);
  return paths;
}

absl::StatusOr<Listing> ListModels(const ModelOptions& options,
                                   const Listing& before,
                                   const std::string* wanted,
                                   const GivenConfigs& configs) {
  Listing models;
  for (const std::string& path : options.paths)
    INLAY_RETURN_IF_ERROR(
        AddModels(path, options, before, wanted, configs, models));
  // A model with no folder of its own has no files for its config to name.
  for (const auto& [name, json] : configs) {
    for (auto& [version, file] : models[name]) {
      if (!file.config.path.empty()) continue;
      file.config = {.path = file.path, .folder = file.path, .json = json};
      file.config_shown = kGivenConfig;
    }
  }
  std::erase_if(models, [](const auto& model) { return model.second.empty(); });
  for (const auto& [name, earlier] : before) {
    if (wanted != nullptr && name != *wanted) continue;
    if (const auto now = models.find(name); now != models.end()) {
      KeepWeights(earlier, now->second);
    } else if (!earlier.empty() && HasLostItsMount(earlier.begin()->second)) {
      models[name] = Restamped(earlier);
    }
  }
  return models;
}

absl::StatusOr<std::string> NewestVersionIn(const std::string& path,
                                            const FolderOptions& folder) {
  if (!IsFolder(path)) return path;
  ModelFiles files;
  AddVersions(path, "", {.folder = folder}, /*any_name=*/true, "", files);
  for (const auto& [version, file] : files) {
    const VersionPolicy& policy = file.version_policy;
    if (policy.only && !policy.only->contains(version)) continue;
    if (!policy.steps.empty())
      return Unsupported(
          path, ": only a server runs an ensemble; name one of its members");
    if (policy.only_prepares)
      return Unsupported(path,
                         ": only a server runs a tokeniser or an image "
                         "preprocessor; name a model that has a graph");
    if (!file.rival.empty())
      return Invalid(path, ": it holds both ", file.shown, " and ", file.rival,
                     "; name one");
    return fs::path(file.path).has_filename() ? file.path : path;
  }
  return path;
}

bool LooksLikeOneModel(const std::string& path, const ModelOptions& options) {
  return !IsServedWhole(path, {}, options.settings) &&
         std::ranges::any_of(
             VisibleEntries(path).value_or(std::vector<fs::path>()),
             [&](const fs::path& entry) {
               return IsConfig(entry) ||
                      (VersionOf(entry) && IsFolder(path / entry));
             });
}

}  // namespace inlay
