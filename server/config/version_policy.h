// Which of a model's versions to load, and from which files, as its config
// says.
#ifndef SERVER_CONFIG_VERSION_POLICY_H_
#define SERVER_CONFIG_VERSION_POLICY_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace inlay {

struct VersionPolicy {
  bool operator==(const VersionPolicy&) const = default;

  std::string file_name;  // In each version's folder; or empty.
  std::optional<std::string> onnx_variant;  // In place of the flag's.
  std::optional<int> newest;  // How many versions to serve; 0 for all.
  std::optional<std::set<int64_t>> only;
  std::set<std::string> data_files;  // Labels and tensors, within the folder.
};

}  // namespace inlay

#endif  // SERVER_CONFIG_VERSION_POLICY_H_
