// The cache has a folder for each model, models--OWNER--NAME, which holds:
//
//   refs/REVISION          the commit that a branch or a tag was last at
//   snapshots/COMMIT/FILE  a link to the file's content, in blobs/
//   .no_exist/COMMIT/FILE  a note that the commit lacks the file
#include "server/hub/hub.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/text_file.h"
#include "server/hub/blob.h"

namespace inlay::hub {
namespace {

namespace fs = std::filesystem;

bool IsHash(absl::string_view text, size_t digits) {
  return text.size() == digits &&
         std::ranges::all_of(text, absl::ascii_isxdigit);
}
bool IsSha1(absl::string_view text) { return IsHash(text, 40); }
bool IsSha256(absl::string_view text) { return IsHash(text, 64); }

// Whether it is names with slashes between, each of which the hub would allow.
bool IsPlainPath(absl::string_view path) {
  for (const absl::string_view name : absl::StrSplit(path, '/')) {
    if (name.empty() || name[0] == '.' ||
        !std::ranges::all_of(name, [](char c) {
          return absl::ascii_isalnum(c) || absl::StrContains("._-+", c);
        }))
      return false;
  }
  return true;
}

// Whole or not at all, since other programs read the cache meanwhile.
absl::Status WriteSmallFile(const fs::path& path, const std::string& text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  // Containers that share a cache may have one process id.
  const std::string temporary =
      absl::StrCat(path.string(), ".", std::random_device()());
  if (!(std::ofstream(temporary) << text << std::flush))
    return absl::ErrnoToStatus(errno, path.string());
  fs::rename(temporary, path, error);
  return absl::ErrnoToStatus(error.value(), path.string());
}

class CachedModel {
 public:
  CachedModel(const Settings& settings, const std::string& name,
              std::string revision, const FolderOptions& options)
      : settings_(settings),
        options_(options),
        name_(name),
        revision_(std::move(revision)),
        folder_(settings.cache /
                ("models--" + absl::StrReplaceAll(name, {{"/", "--"}}))),
        transfers_(settings) {}

  absl::StatusOr<std::string> Find() {
    const std::string cached = CachedCommit();
    if (settings_.offline) {
      if (!cached.empty()) return UseCached(cached);
      return absl::NotFoundError(
          absl::StrCat("HF_HUB_OFFLINE is set, and it is not in ",
                       settings_.cache.string()));
    }
    const absl::StatusOr<std::string> commit =
        IsSha1(revision_) ? revision_ : LatestCommit();
    const absl::Status status =
        commit.ok() ? Download(*commit) : commit.status();
    if (status.ok()) {
      if (*commit != cached && !IsSha1(revision_))
        INLAY_RETURN_IF_ERROR(
            WriteSmallFile(folder_ / "refs" / revision_, *commit));
      return SnapshotOf(*commit);
    }
    // If the hub has just added to that snapshot, it is known to be unfinished.
    if (cached.empty() || (commit.value_or("") == cached && has_added_) ||
        !Read(cached, {}).ok())
      return status;
    Log(LogLevel::kWarning, "starting from the cache, without the hub",
        {{"model", name_}, {"reason", status.message()}});
    return UseCached(cached);
  }

 private:
  std::string SnapshotOf(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }

  fs::path NotesOf(const std::string& commit) const {
    return folder_ / ".no_exist" / commit;
  }

  // Another program may have fetched only some of the files. With no settings
  // a model still loads, but gives other answers.
  absl::StatusOr<std::string> UseCached(const std::string& commit) const {
    const fs::path snapshot = SnapshotOf(commit);
    std::error_code error;
    std::vector<std::string> unknown;
    const bool has_modules = fs::exists(snapshot / "modules.json", error);
    for (const char* file : {"modules.json", "sentence_bert_config.json",
                             "config_sentence_transformers.json"}) {
      if (!fs::exists(snapshot / file, error) &&
          !fs::exists(NotesOf(commit) / file, error))
        unknown.emplace_back(file);
      if (!has_modules) break;
    }
    if (unknown.empty()) return snapshot;
    const std::string files = absl::StrJoin(unknown, ", ");
    // A download of the whole repository leaves no notes.
    if (has_modules && fs::exists(NotesOf(commit), error))
      return absl::NotFoundError("the cache lacks " + files +
                                 "; start once with the hub in reach");
    Log(LogLevel::kWarning, "the cache lacks settings that the hub may have",
        {{"model", name_}, {"files", files}});
    return snapshot;
  }

  // Empty if there is none.
  std::string CachedCommit() const {
    constexpr size_t kMaxBytes = 100;
    const std::string commit(absl::StripAsciiWhitespace(
        IsSha1(revision_)
            ? revision_
            : ReadText(folder_ / "refs" / revision_, kMaxBytes).value_or("")));
    std::error_code error;
    return IsSha1(commit) && fs::is_directory(SnapshotOf(commit), error)
               ? commit
               : "";
  }

  std::string UrlOf(const std::string& revision,
                    const std::string& file) const {
    std::string url = absl::StrCat(settings_.endpoint, "/", name_, "/resolve/",
                                   transfers_.Escape(revision));
    for (const fs::path& segment : fs::path(file))
      absl::StrAppend(&url, "/", transfers_.Escape(segment));
    return url;
  }

  // Every model has one of these files.
  absl::StatusOr<std::string> LatestCommit() {
    auto found = transfers_.Describe(UrlOf(revision_, "config.json"));
    if (absl::IsNotFound(found.status()))
      found = transfers_.Describe(UrlOf(revision_, "modules.json"));
    if (absl::IsUnavailable(found.status()))
      return Annotate(found.status(), "cannot reach " + settings_.endpoint);
    if (!found.ok()) {
      return absl::Status(
          found.status().code(),
          absl::StrCat(found.status().message(),
                       " for its config.json; check the name and the revision, "
                       "and for a private or gated model, HF_TOKEN"));
    }
    if (IsSha1(found->commit)) return found->commit;
    return absl::UnavailableError(
        settings_.endpoint + " does not answer as the hub does (HF_ENDPOINT)");
  }

  absl::Status Read(const std::string& commit, FolderFiles::Fetch fetch) const {
    FileStamps unused;
    FolderFiles files(SnapshotOf(commit), unused, std::move(fetch));
    return ReadModelFolder(files, options_).status();
  }

  absl::Status Download(const std::string& commit) {
    const absl::Status read = Read(commit, [&](const std::string& file) {
      const absl::Status status = Fetch(commit, file);
      return status.ok() ? status : Annotate(status, file);
    });
    INLAY_RETURN_IF_ERROR(read);
    // Only now, lest a hub that is wrong for a moment be believed for ever.
    for (const std::string& file : absent_)
      WriteSmallFile(NotesOf(commit) / file, "")
          .IgnoreError();  // It only saves asking again.
    return absl::OkStatus();
  }

  absl::Status Fetch(const std::string& commit, const std::string& file) {
    const fs::path link = fs::path(SnapshotOf(commit)) / file;
    std::error_code error;
    if (fs::exists(link, error) || fs::exists(NotesOf(commit) / file, error) ||
        absent_.contains(file))
      return absl::OkStatus();
    const std::string url = UrlOf(commit, file);
    const auto found = transfers_.Describe(url);
    if (absl::IsNotFound(found.status())) {
      absent_.insert(file);
      return absl::OkStatus();
    }
    INLAY_RETURN_IF_ERROR(found.status());
    const std::string& etag = found->etag;
    if (!IsSha1(etag) && !IsSha256(etag))
      return absl::DataLossError("the hub gave no checksum, but " +
                                 Quote(etag));
    has_added_ = true;
    const Blob blob{.shown = file,
                    .url = url,
                    .path = folder_ / "blobs" / etag,
                    .lock = settings_.cache / ".locks" / folder_.filename() /
                            (etag + ".lock")};
    INLAY_RETURN_IF_ERROR(DownloadBlob(blob, transfers_));
    fs::create_directories(link.parent_path(), error);
    if (!fs::exists(link, error))
      fs::remove(link, error);  // Its blob had gone.
    fs::create_symlink(
        blob.path.lexically_relative(link.parent_path().lexically_normal()),
        link, error);
    if (error == std::errc::file_exists) return absl::OkStatus();
    return absl::ErrnoToStatus(error.value(), link.string());
  }

  const Settings& settings_;
  const FolderOptions& options_;
  const std::string name_;
  const std::string revision_;
  const fs::path folder_;
  Transfers transfers_;
  std::set<std::string> absent_;
  bool has_added_ = false;
};

absl::StatusOr<std::string> FindOnHub(absl::string_view address,
                                      const FolderOptions& options) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(absl::StripSuffix(address, "/"), absl::MaxSplits('@', 1));
  const std::string& name = parts.first;
  const std::string revision =
      absl::StrContains(address, '@') ? parts.second : "main";
  if (!IsPlainPath(name) || std::ranges::count(name, '/') > 1 ||
      absl::StrContains(name, "--") || !IsPlainPath(revision))
    return Invalid("expected hf://OWNER/NAME or hf://OWNER/NAME@REVISION");
  INLAY_ASSIGN_OR_RETURN(Settings settings, Settings::FromEnvironment());
  std::error_code error;
  settings.cache = fs::absolute(settings.cache, error).lexically_normal();
  return CachedModel(settings, name, revision, options).Find();
}

}  // namespace

absl::StatusOr<std::string> LocalPath(const std::string& path,
                                      const FolderOptions& options) {
  absl::string_view address = path;
  if (!absl::ConsumePrefix(&address, "hf://")) {
    std::error_code error;
    if (IsPlainPath(path) && std::ranges::count(path, '/') == 1 &&
        !fs::exists(fs::path(path).parent_path(), error) && !error) {
      return absl::NotFoundError(absl::StrCat(
          path, ": No such file or directory; a model on the hub is hf://",
          path));
    }
    return path;
  }
  absl::StatusOr<std::string> folder = FindOnHub(address, options);
  if (!folder.ok()) return Annotate(folder.status(), path);
  return folder;
}

}  // namespace inlay::hub
