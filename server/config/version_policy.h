// Which of a model's versions to load, and from which files, as its config
// says.
#ifndef SERVER_CONFIG_VERSION_POLICY_H_
#define SERVER_CONFIG_VERSION_POLICY_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/model/declaration.h"

namespace inlay {

// Where a model's config is.
struct ConfigSource {
  bool operator==(const ConfigSource&) const = default;

  std::string path;    // Empty if it has none.
  std::string folder;  // Of the files that it names.
  std::string json;    // Given by a call to load. If set, it replaces the file.
};

struct VersionPolicy {
  bool operator==(const VersionPolicy&) const = default;

  std::string file_name;  // In each version's folder; or empty.
  std::optional<std::string> onnx_variant;  // In place of the flag's.
  std::optional<int> newest;  // How many versions to serve; 0 for all.
  std::optional<std::set<int64_t>> only;
  std::set<std::string> data_files;  // Labels and tensors, within the folder.
  std::vector<DeclaredStep> steps;   // Their models must load first.
  bool only_prepares = false;        // A tokeniser or an image preprocessor.
};

}  // namespace inlay

#endif  // SERVER_CONFIG_VERSION_POLICY_H_
