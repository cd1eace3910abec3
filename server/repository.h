// The models that a server offers.
#ifndef SERVER_REPOSITORY_H_
#define SERVER_REPOSITORY_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/session.h"

namespace inlay {

struct Model {
  std::string name;
  std::string version;
  std::string platform;  // The protocol's word for the file format.
  std::unique_ptr<Session> session;
};

// Keeps a model loaded for as long as a request uses it.
using ModelHandle = std::shared_ptr<const Model>;

// Thread-safe.
class Repository {
 public:
  // Loads a model file, or each .onnx file in a folder, as version 1 of a model
  // named by the file's stem. Hidden files in a folder are skipped. Fails if
  // any model does, or if there is none.
  static absl::StatusOr<Repository> Load(const std::string& path,
                                         Runtime& runtime);

  // An empty `version` means the latest. Fails with NOT_FOUND and what exists.
  absl::StatusOr<ModelHandle> Find(const std::string& name,
                                   const std::string& version) const;

  // In order of name.
  std::vector<ModelHandle> models() const;

 private:
  std::map<std::string, ModelHandle> models_;
};

}  // namespace inlay

#endif  // SERVER_REPOSITORY_H_
