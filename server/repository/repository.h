// The models that a server offers, and what has become of each version.
#ifndef SERVER_REPOSITORY_REPOSITORY_H_
#define SERVER_REPOSITORY_REPOSITORY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/model/model.h"

namespace inlay {

// Why the file that is now in the folder has not been loaded.
enum class FileProblem : uint8_t {
  kNone,
  kChanging,
  kUnreadable,
  kInvalid,
  kUnsupported,
  kMemory
};

struct VersionStatus {
  // Null unless it is served. With a problem, it came from an earlier file.
  ModelHandle model;
  bool loading = false;
  FileProblem problem = FileProblem::kNone;
  std::string reason;  // The problem, or why it is not served, in words.

  // "READY", "LOADING" or "UNAVAILABLE".
  const char* state() const;
};

struct ModelStatus {
  std::map<int64_t, VersionStatus, std::greater<>> versions;  // Newest first.
  int64_t loads = 0;
  int64_t failed_loads = 0;
};

// Thread-safe, and never waits for a load.
class Repository {
 public:
  // `not_found_words` begin each NOT_FOUND.
  explicit Repository(std::string not_found_words = "")
      : not_found_words_(std::move(not_found_words)) {}

  // An empty `version` means the newest that is served. A version that exists
  // but is not served is UNAVAILABLE. Any other failure is NOT_FOUND, with what
  // exists.
  absl::StatusOr<ModelHandle> Find(const std::string& name,
                                   const std::string& version) const;

  // The newest served version of each model, in order of name.
  std::vector<ModelHandle> Newest() const;

  // Those that are served, oldest first.
  std::vector<std::string> VersionsOf(const std::string& name) const;

  // Whether every model that was to be loaded has a version served.
  bool ServesAll() const;

  bool Lists(const std::string& name) const;
  std::map<std::string, ModelStatus> Index() const;

  // Replaces all of a model's versions at once. With none, removes the model.
  void Publish(const std::string& name, ModelStatus status);

  // Sets the one function that is told of each Publish, just before it takes
  // effect. Once this returns, the previous one is not running. It may be
  // empty.
  using Watcher =
      std::function<void(const std::string& name, const ModelStatus& status)>;
  void Watch(Watcher watcher);

 private:
  // Needs the lock.
  absl::Status UnknownModel(const std::string& name) const;

  const std::string not_found_words_;
  mutable std::mutex mutex_;
  std::map<std::string, ModelStatus> models_ ABSL_GUARDED_BY(mutex_);
  std::mutex watcher_mutex_;  // Taken before `mutex_`.
  Watcher watcher_ ABSL_GUARDED_BY(watcher_mutex_);
};

}  // namespace inlay

#endif  // SERVER_REPOSITORY_REPOSITORY_H_
