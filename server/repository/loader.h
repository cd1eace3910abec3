// Decides when models are loaded and unloaded.
#ifndef SERVER_REPOSITORY_LOADER_H_
#define SERVER_REPOSITORY_LOADER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/base/options.h"
#include "server/base/runtime.h"
#include "server/repository/model_files.h"
#include "server/repository/model_versions.h"
#include "server/repository/repository.h"

namespace inlay {

// Models load one at a time, on the caller's thread or the poller's. Only their
// warm-up is left to the pool. Thread-safe.
class Loader {
 public:
  // `runtime` and `repository` must outlive this.
  Loader(ModelOptions options, Runtime& runtime, Repository& repository)
      : options_(std::move(options)),
        runtime_(runtime),
        repository_(repository) {}

  // Gives a path itself, or else the folder that it has been downloaded to.
  using Locate = std::function<absl::StatusOr<std::string>(const std::string&)>;

  // Loads what is wanted from the start, and starts any polling. Fails if a
  // model was wanted and none can be served. Only RefreshIndex may come first.
  absl::Status LoadFirst(const Locate& locate = nullptr);

  // The protocol's calls, with Triton's status codes. A name is only ever
  // looked up in the folder's listing, so none can lead outside it.
  //
  // An ensemble's members are loaded with it. `config` is JSON, which stands
  // for the model's config until it is next loaded by name, or unloaded.
  absl::Status Load(const std::string& name, const std::string& config = "");
  // `with_members` also unloads those that nothing else has asked for.
  absl::Status Unload(const std::string& name, bool with_members = false);

  // Under explicit control, brings the models that are not loaded up to date in
  // the repository's index, unless that would mean waiting for a load.
  void RefreshIndex();

  // Whether polling has removed every model that the folder had.
  bool emptied() const { return emptied_; }

  // One round of polling. A model is acted on only if its files are as the
  // previous round found them, so one that is being copied is left alone.
  void Poll();

 private:
  using Lock = std::unique_lock<std::mutex>;

  enum class Reason : uint8_t { kName, kMember };  // For a model to be loaded.

  absl::StatusOr<Lock> TakeControl();

  // These need the lock.
  absl::Status LocatePaths(const Locate& locate);
  absl::StatusOr<std::vector<std::string>> FirstNames() const;
  ModelVersions& Versions(const std::string& name);
  absl::Status Serve(const std::string& name, ModelVersions::Options options);
  // Likewise, where no poll will follow to try again.
  absl::Status ServeOnceSettled(const std::string& name,
                                const ModelVersions::Options& options);
  // Brings every ensemble up to date with its members. Reads no config.
  void FollowMembers();
  // Those of `names` that no loaded ensemble is left to need.
  void UnloadUnused(std::set<std::string> names);
  void UnloadOne(const std::string& name);
  ModelFiles& FilesOf(const std::string& name);
  // Brings the listing up to date: all of it, or for one model.
  absl::Status List(const std::string* name = nullptr);
  void ListUnloaded();
  void WatchWriters();

  ModelOptions options_;  // Only LoadFirst changes it, and only its paths.
  Runtime& runtime_;
  Repository& repository_;
  std::atomic<int> callers_ = 0;  // Waiting in TakeControl.
  std::atomic<bool> emptied_ = false;
  std::atomic<bool> has_started_ = false;

  std::mutex mutex_;
  Listing listing_ ABSL_GUARDED_BY(mutex_);
  // Of a model that is not listed.
  ModelFiles no_files_ ABSL_GUARDED_BY(mutex_);
  bool listing_failed_ ABSL_GUARDED_BY(mutex_) = false;
  WriterWatch writers_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, ModelVersions> models_ ABSL_GUARDED_BY(mutex_);
  // Loaded, or tried, and not since unloaded.
  std::map<std::string, Reason> requested_ ABSL_GUARDED_BY(mutex_);
  GivenConfigs configs_ ABSL_GUARDED_BY(mutex_);

  std::jthread poller_;  // Last, so that it stops first.
};

}  // namespace inlay

#endif  // SERVER_REPOSITORY_LOADER_H_
