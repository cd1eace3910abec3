// Keeps one model's served versions in step with its files.
#ifndef SERVER_REPOSITORY_MODEL_VERSIONS_H_
#define SERVER_REPOSITORY_MODEL_VERSIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/base/file_changes.h"
#include "server/base/runtime.h"
#include "server/config/config.h"
#include "server/repository/model_files.h"
#include "server/repository/repository.h"

namespace inlay {

// Every change is published to the repository. One thread uses it at a time.
class ModelVersions {
 public:
  // `runtime` and `repository` must outlive this.
  ModelVersions(std::string name, LoadSettings settings, Runtime& runtime,
                Repository& repository)
      : name_(std::move(name)),
        settings_(std::move(settings)),
        runtime_(runtime),
        repository_(repository) {}

  struct Options {
    int versions;  // How many of the newest that load to serve; 0 for all.
    bool retry;    // Whether to read again a file that has failed.
    // If set, a file is left alone while a writer has it open.
    WriterWatch* writers;
    // Whether a weights file that no listing has shown must first be still for
    // a time, as those that were listed have been.
    bool wait;
    absl::Status cycle;  // Set for an ensemble that is its own member.
  };

  // Loads the files that are new or changed, and only then stops serving what
  // they replace. If one fails, what it would have replaced is still served,
  // even if that version's file has gone. Returns the newest failure. Each
  // file that is read gets its list of weights files.
  //
  // An ensemble is also loaded again if its members have been, and is not
  // served once one of them is not.
  absl::Status Serve(ModelFiles& files, const Options& options);

  // Likewise follows its members, but with the config that it last loaded with.
  // Logs what changes. Does nothing unless it is an ensemble.
  void FollowMembers();

  // Serves what it did, and says which of the files differ from `before`.
  void NoteChanges(const ModelFiles& files, const ModelFiles& before);

  // Serves nothing, and lists `files` as not loaded.
  void Unload(const ModelFiles& files);

  bool is_served() const;
  // The names that the steps give, in the configs that it last loaded with.
  std::set<std::string> members() const;

 private:
  using Members = absl::StatusOr<std::vector<ModelHandle>>;

  // The file that was last read for a version, and what came of it.
  struct Attempt {
    bool Had(const Members& now) const;

    ModelFile file;
    absl::StatusOr<std::vector<std::weak_ptr<const Model>>> members =
        absl::UnknownError("");
    absl::Status result;
    unsigned rounds = 0;  // In which the file has been the same.
  };

  // What a version of an ensemble last loaded from.
  struct Source {
    ModelFile file;
    Config config;
  };

  absl::Status Update(int64_t number, ModelFile& file, const Options& options);
  absl::StatusOr<ModelHandle> Read(int64_t number, ModelFile& file,
                                   const Members& members,
                                   const Options& options);
  absl::StatusOr<ModelHandle> Build(int64_t number, const Source& source,
                                    const Members& members, FileStamps& read);
  void Adopt(int64_t number, const Members& members,
             const absl::StatusOr<ModelHandle>& model);
  void DropThoseThatLostMembers();
  void NoteChanging(int64_t number, const ModelFile& file);
  void Retire(int64_t number, const ModelFiles& files, const char* reason);
  void LogLoad(int64_t number,
               std::chrono::steady_clock::time_point start) const;
  void Publish() { repository_.Publish(name_, status_); }

  const std::string name_;
  const LoadSettings settings_;
  Runtime& runtime_;
  Repository& repository_;
  ModelStatus status_;
  std::map<int64_t, Attempt> attempts_;
  std::map<int64_t, Source> sources_;
};

}  // namespace inlay

#endif  // SERVER_REPOSITORY_MODEL_VERSIONS_H_
