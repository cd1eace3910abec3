// A model's config.pbtxt, as the loader uses it. Errors do not name the file.
#ifndef SERVER_CONFIG_CONFIG_H_
#define SERVER_CONFIG_CONFIG_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/base/options.h"
#include "server/config/version_policy.h"
#include "server/model/model.h"

namespace inlay {

// A file that cannot be read asks for all versions. Each then fails to load,
// and so goes on being served if it was.
VersionPolicy ReadVersionPolicy(const std::string& path);

class Config {
 public:
  // Refuses, by name, whatever would change the answers if it were skipped. An
  // empty `path` is a config with no settings. `backend_names` are what it may
  // give as its platform or its backend.
  static absl::StatusOr<Config> Read(
      const std::string& path, const std::string& model_name,
      absl::Span<const absl::string_view> backend_names,
      const LoadSettings& flags = {});

  // The flags, as its parameters have changed them.
  const LoadSettings& settings() const { return settings_; }
  // Empty if it lists none.
  std::string first_input() const;

  // The settings that have no effect, with commas between them.
  std::string Skipped() const;

  // Checks it against the model's servable, sets the model's other members, and
  // runs the warm-up samples.
  absl::Status Apply(Model& model) const;

 private:
  std::shared_ptr<const inference::ModelConfig> message_;
  std::string folder_;
  LoadSettings settings_;
  bool skips_parameters_ = false;
};

}  // namespace inlay

#endif  // SERVER_CONFIG_CONFIG_H_
