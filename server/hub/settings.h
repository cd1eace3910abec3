// What the environment says of the hub, as huggingface_hub reads it.
#ifndef SERVER_HUB_SETTINGS_H_
#define SERVER_HUB_SETTINGS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace inlay::hub {

struct Settings {
  static absl::StatusOr<Settings> FromEnvironment();

  std::string endpoint;  // With no slash at its end.
  std::string token;     // May be empty.
  std::filesystem::path cache;
  bool offline = false;
  int64_t metadata_seconds = 0;  // To wait for an answer about a file.
  int64_t stall_seconds = 0;     // To wait for more of one.
  std::string authorities;       // A file of certificates, or empty.
};

}  // namespace inlay::hub

#endif  // SERVER_HUB_SETTINGS_H_
