// The calls that load and unload models, over any transport.
#ifndef SERVER_KSERVE_CONTROL_H_
#define SERVER_KSERVE_CONTROL_H_
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/service/service.h"

namespace inlay::kserve {

struct LoadCall {
  // A parameter's value is none unless it is a string.
  void AddParameter(const std::string& key, std::optional<std::string> value);

  absl::Status Run(Service& service) const;

  std::string model;
  std::string config;  // As JSON, in place of the model's own; or empty.
  absl::Status error;  // Of its first parameter that is wrong.
};

// Of the call to unload: whether an ensemble's members go with it.
inline constexpr char kUnloadMembers[] = "unload_dependents";

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_CONTROL_H_
