// Finding the models in a folder.
#ifndef SERVER_REPOSITORY_MODEL_FILES_H_
#define SERVER_REPOSITORY_MODEL_FILES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/base/file_changes.h"
#include "server/base/options.h"
#include "server/config/version_policy.h"

namespace inlay {

struct ModelFile {
  bool operator==(const ModelFile&) const = default;

  // With its stamps as they are now.
  ModelFile Restamped() const;
  // Of all that it has stamps for.
  std::set<std::string> Paths() const;

  std::string path;   // Of a file, or of a Hugging Face folder.
  std::string shown;  // The path within the folder, which clients may see.
  std::string rival;  // Likewise, of another file for this version; or empty.
  FileStamps stamps;  // Its own, its config's, and those that the config names.
  // The other files that it was last read from. Only its reader knows them, so
  // there are none until it has been read.
  FileStamps weights;

  ConfigSource config;
  std::string config_shown;
  VersionPolicy version_policy;

  // The device and inode of each folder that it was found through, by path.
  std::map<std::string, std::pair<uint64_t, uint64_t>> folders;
};

// By version, newest first.
using ModelFiles = std::map<int64_t, ModelFile, std::greater<>>;

// The JSON that calls to load have given in place of configs, by model.
using GivenConfigs = std::map<std::string, std::string>;

using Listing = std::map<std::string, ModelFiles>;

// Lists the models by name. Each path is one file, or a folder of any of:
//
//   NAME.onnx                 version 1
//   NAME/model.onnx           version 1
//   NAME/VERSION/model.onnx   or a folder of that name, with such a file in it
//
// The path itself, NAME or VERSION may also be a Hugging Face folder.
// A file of any other format may stand for .onnx, and in a version's folder
// with no model.onnx, any name. A version's folder counts even if its file is
// missing. Hidden entries are skipped, and links are followed. If `options` has
// a name, the path stands for that model's folder, unless it holds only other
// models'. Fails only if a path itself cannot be read.
//
// A file that was listed `before` keeps its list of weights files.
// A mount that drops leaves a folder that cannot be read, or another, empty
// folder in its place. A model within that keeps the files that it had
// `before`. With `wanted`, other models may be left out.
absl::StatusOr<Listing> ListModels(const ModelOptions& options,
                                   const Listing& before,
                                   const std::string* wanted = nullptr,
                                   const GivenConfigs& configs = {});

// For a model's folder, the file or Hugging Face folder of its newest version.
// Any other path is returned as it is.
absl::StatusOr<std::string> NewestVersionIn(const std::string& path,
                                            const FolderOptions& folder);

// Whether it holds a config or a version's folder, yet is taken for a folder of
// models.
bool LooksLikeOneModel(const std::string& path, const ModelOptions& options);

}  // namespace inlay

#endif  // SERVER_REPOSITORY_MODEL_FILES_H_
