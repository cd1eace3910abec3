// The kinds of model that the server can load. Each has a file in this folder,
// and one row of the table in backend.cc.
#ifndef SERVER_BACKENDS_BACKEND_H_
#define SERVER_BACKENDS_BACKEND_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/base/file_changes.h"
#include "server/base/options.h"
#include "server/base/runtime.h"
#include "server/model/declaration.h"
#include "server/model/model.h"

namespace inlay {

// What to load, and how.
struct ModelSource {
  const std::string& name;  // The model's, for the log.
  const std::string& path;
  const LoadSettings& settings;
  const Declaration& config;
  absl::Span<const ModelHandle> members;  // For each of its steps.
  Runtime& runtime;                       // It outlives the servable.
  // Even on failure, this gets each other file that the model was read from or
  // lacked, as it was just before. A change to one reloads the model.
  FileStamps& other_files;
};

// As the members of Model.
struct Loaded {
  const char* platform;
  std::unique_ptr<Servable> servable;
  std::unique_ptr<Servable> alternative;
  std::shared_ptr<const TextModel> text;
  bool classifies_images = false;
};

struct Backend {
  // Whether this file is its to load. The one for folders has none, nor
  // have those that only a config chooses.
  bool (*takes_file)(const std::string& path);
  // What a config.pbtxt may give as its `platform` or its `backend`.
  absl::Span<const absl::string_view> config_names;
  // Called on the loader's thread, and may take long. An error's message begins
  // with the path. RESOURCE_EXHAUSTED has the load tried again later.
  absl::StatusOr<Loaded> (*load)(const ModelSource& source);
};

// Whether some backend takes this file. It may read its first bytes.
bool IsModelFile(const std::string& path);

// Likewise for a folder, by the names of its files.
bool IsModelFolder(const std::string& path, const LoadSettings& settings);

// The one that only its config can choose; or the first that takes it; or else
// the graph's, which refuses it and says what it expected.
const Backend& BackendOf(const std::string& path, const Declaration& config);

}  // namespace inlay

#endif  // SERVER_BACKENDS_BACKEND_H_
