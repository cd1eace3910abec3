// The parameters of a config whose backend is "fil": Triton's for forests.
#ifndef SERVER_CONFIG_FIL_H_
#define SERVER_CONFIG_FIL_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/options.h"
#include "server/config/sections.h"

namespace inlay {

// None if it has another backend.
absl::StatusOr<std::optional<FilOptions>> ReadFilOptions(
    const inference::ModelConfig& config);
// The name that its model_type implies; or empty.
std::string FilFileName(const inference::ModelConfig& config);
// Whether those two obey it. The rest only tune FIL's speed.
bool IsFilParameter(const std::string& key);

}  // namespace inlay

#endif  // SERVER_CONFIG_FIL_H_
