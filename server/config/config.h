// A model's config.pbtxt, as the loader uses it. Errors do not name the file.
#ifndef SERVER_CONFIG_CONFIG_H_
#define SERVER_CONFIG_CONFIG_H_

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/base/options.h"
#include "server/config/version_policy.h"
#include "server/model/model.h"

namespace inlay {

// It follows an error for a model that is Python code.
inline constexpr char kInPlaceOfPython[] =
    "; Inlay runs no Python, but a step that tokenises can be backend: "
    "\"tokenizer\", and one that decodes and resizes images backend: "
    "\"image_preprocessor\" (docs/pipelines.md)";

// A file that cannot be read asks for all versions. Each then fails to load,
// and so goes on being served if it was.
VersionPolicy ReadVersionPolicy(const ConfigSource& source);

class Config {
 public:
  // With no source, it has no settings.
  static absl::StatusOr<Config> Read(const ConfigSource& source,
                                     const std::string& model_name,
                                     const LoadSettings& flags = {});

  // Refuses, by name, whatever would change the answers if it were skipped.
  // `backend_names` are what it may give as its platform or its backend.
  absl::Status CheckSupported(
      absl::Span<const absl::string_view> backend_names) const;

  // The flags, as its parameters have changed them.
  const LoadSettings& settings() const { return settings_; }
  const Declaration& declaration() const { return declaration_; }

  // The settings that have no effect, with commas between them.
  std::string Skipped() const;

  // Checks it against the model's servable, sets the model's other members, and
  // runs the warm-up samples. `file` is the one that it was loaded from.
  absl::Status Apply(Model& model, const std::string& file = "") const;

 private:
  std::shared_ptr<const inference::ModelConfig> message_;
  std::string folder_;
  LoadSettings settings_;
  Declaration declaration_;
  std::set<std::string> skipped_parameters_;
};

}  // namespace inlay

#endif  // SERVER_CONFIG_CONFIG_H_
