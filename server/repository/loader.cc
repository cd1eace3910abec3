#include "server/repository/loader.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/base/threads.h"
#include "server/repository/members.h"

namespace inlay {
namespace {

// Each holds one of the transport's threads.
constexpr int kMaxCallers = 64;

// For a file that changes while it is read. Even a new hard link does that.
constexpr int kMostTries = 4;
constexpr std::chrono::seconds kTimeToSettle{1};

std::string Absent(const std::string& name) {
  return absl::StrCat("the folder has no model ", Quote(name));
}

}  // namespace

absl::Status Loader::LoadFirst(const Locate& locate) {
  const Lock lock(mutex_);
  INLAY_RETURN_IF_ERROR(LocatePaths(locate));
  INLAY_ASSIGN_OR_RETURN(listing_, ListModels(options_, listing_));
  INLAY_ASSIGN_OR_RETURN(const std::vector<std::string> names, FirstNames());
  bool serving = names.empty() || options_.exit_on_error == false;
  const bool polls =
      options_.control == ModelControl::kPoll && options_.poll_seconds > 0;
  std::vector<std::string> reasons;
  for (const std::string& name : MembersFirst(listing_, names)) {
    const absl::Status result = polls ? Serve(name, {.writers = &writers_})
                                      : ServeOnceSettled(name, {});
    const bool comes_later = polls && absl::IsAborted(result);
    if (!result.ok() && !comes_later) reasons.emplace_back(result.message());
    serving |= comes_later || Versions(name).is_served();
    requested_[name] =
        std::ranges::count(names, name) != 0 ? Reason::kName : Reason::kMember;
  }
  const bool is_strict = options_.exit_on_error == true;
  if (!serving || (is_strict && !reasons.empty()))
    return Invalid(absl::StrJoin(reasons, "; "),
                   is_strict ? " (--exit-on-error)" : "");
  ListUnloaded();
  has_started_ = true;
  if (polls) {
    WatchWriters();
    poller_ = Periodically(Seconds(options_.poll_seconds), [this] { Poll(); });
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Loader::FirstNames() const {
  const bool by_name = options_.control == ModelControl::kExplicit;
  if (!by_name && !options_.load.empty()) {
    return Invalid("--load-model needs --model-control-mode explicit");
  }
  if (options_.control == ModelControl::kNone && listing_.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "the folder ", Quote(options_.paths.front()),
        " has no .onnx, .mnn or .tflite files, none from save_model() of "
        "XGBoost or LightGBM (a pickle is never read), no "
        "NAME/VERSION/model.onnx, and no "
        "config.json with its weights; name a model, "
        "or a folder that holds some"));
  }
  for (const std::string& name : options_.load) {
    if (name != "*" && !listing_.contains(name)) {
      return absl::NotFoundError("--load-model: " + Absent(name));
    }
  }
  if (by_name && std::ranges::count(options_.load, "*") == 0)
    return options_.load;
  std::vector<std::string> names;
  for (const auto& [name, files] : listing_) names.push_back(name);
  return names;
}

absl::Status Loader::LocatePaths(const Locate& locate) {
  if (!options_.name.empty() && options_.paths.size() > 1)
    return Invalid("--model-name names one path, but there are ",
                   options_.paths.size());
  for (std::string& path : options_.paths) {
    INLAY_ASSIGN_OR_RETURN(const std::string found,
                           locate ? locate(path) : path);
    if (found != path) options_.snapshots.push_back(path = found);
    if (options_.name.empty() && LooksLikeOneModel(path, options_)) {
      Log(LogLevel::kWarning,
          "this looks like one model's folder, but is served as a folder of "
          "models: serve its parent, or add --model-name",
          {{"folder", ValidUtf8(path)}});
    }
  }
  return absl::OkStatus();
}

absl::Status Loader::Load(const std::string& name, const std::string& config) {
  INLAY_ASSIGN_OR_RETURN(const Lock lock, TakeControl());
  // A config that fails is not kept.
  bool is_loaded = false;
  const absl::Cleanup restore = [this, &is_loaded, before = configs_] {
    if (!is_loaded) configs_ = before;
  };
  configs_.erase(name);
  if (!config.empty()) configs_[name] = config;
  INLAY_RETURN_IF_ERROR(List(&name));
  if (!listing_.contains(name)) return absl::InternalError(Absent(name));
  if (!MembersOf(listing_, name).empty()) INLAY_RETURN_IF_ERROR(List());
  std::set<std::string> brought;
  absl::Status result;
  for (const std::string& next : MembersFirst(listing_, {name})) {
    if (next != name && requested_.emplace(next, Reason::kMember).second)
      brought.insert(next);
    if (next == name) requested_[name] = Reason::kName;
    const absl::Status served = ServeOnceSettled(next, {.retry = true});
    result.Update(served);
    is_loaded = next == name && served.ok();
    // The ensemble would load with the member's earlier file.
    if (!served.ok() && Versions(next).is_served()) break;
  }
  if (!result.ok()) {
    // One that failed stays in the index, with its reason.
    std::erase_if(brought, [&](const std::string& member) {
      return !Versions(member).is_served();
    });
    UnloadUnused(brought);
  }
  FollowMembers();
  if (result.ok() || absl::IsResourceExhausted(result)) return result;
  return Invalid(result.message());
}

absl::Status Loader::Unload(const std::string& name, bool with_members) {
  INLAY_ASSIGN_OR_RETURN(const Lock lock, TakeControl());
  if (!requested_.contains(name)) return absl::OkStatus();
  UnloadOne(name);
  if (with_members) {
    std::set<std::string> members;
    for (const auto& [other, reason] : requested_) {
      if (reason == Reason::kMember) members.insert(other);
    }
    UnloadUnused(members);
  }
  FollowMembers();
  return absl::OkStatus();
}

void Loader::UnloadUnused(std::set<std::string> names) {
  const auto is_used = [this](const std::string& name) {
    return std::ranges::any_of(models_, [&](const auto& model) {
      return model.second.members().contains(name);
    });
  };
  for (auto unused = std::ranges::find_if_not(names, is_used);
       unused != names.end();
       unused = std::ranges::find_if_not(names, is_used)) {
    UnloadOne(names.extract(unused).value());
  }
}

void Loader::UnloadOne(const std::string& name) {
  requested_.erase(name);
  configs_.erase(name);
  Versions(name).Unload(FilesOf(name));
}

absl::Status Loader::Serve(const std::string& name,
                           ModelVersions::Options options) {
  options.versions = options_.versions;
  options.cycle = CheckNoCycle(listing_, name);
  return Versions(name).Serve(FilesOf(name), options);
}

absl::Status Loader::ServeOnceSettled(const std::string& name,
                                      const ModelVersions::Options& options) {
  absl::Status result = Serve(name, options);
  for (int tries = 1; absl::IsAborted(result) && tries < kMostTries; ++tries) {
    std::this_thread::sleep_for(kTimeToSettle);
    INLAY_RETURN_IF_ERROR(List(&name));
    if (listing_.contains(name)) result = Serve(name, options);
  }
  if (absl::IsAborted(result)) {
    Log(LogLevel::kError, "cannot load a model",
        {{"model", name}, {"reason", result.message()}});
  }
  return result;
}

void Loader::FollowMembers() {
  std::vector<std::string> names;
  for (const auto& [name, reason] : requested_) names.push_back(name);
  const auto members_of = [this](const std::string& name) {
    std::set<std::string> members = Versions(name).members();
    std::erase_if(members, [this](const std::string& member) {
      return !requested_.contains(member);
    });
    return members;
  };
  for (const std::string& name : MembersFirst(members_of, names))
    Versions(name).FollowMembers();
}

void Loader::RefreshIndex() {
  if (options_.control != ModelControl::kExplicit || !has_started_) return;
  const Lock lock(mutex_, std::try_to_lock);
  if (lock && List().ok()) ListUnloaded();
}

void Loader::Poll() {
  const Lock lock(mutex_);
  Listing before = listing_;
  if (!List().ok()) return;
  WatchWriters();
  const bool had_models = emptied_ || !models_.empty();
  for (const auto& [name, files] : listing_) Versions(name);
  std::vector<std::string> names;
  for (const auto& [name, versions] : models_) names.push_back(name);
  // Those that have gone come first, so that their ensembles see it at once.
  std::ranges::stable_partition(
      names, [&](const std::string& name) { return !listing_.contains(name); });
  for (const std::string& name : MembersFirst(listing_, names)) {
    const ModelFiles& files = FilesOf(name);
    if (files != before[name]) {
      Versions(name).NoteChanges(files, before[name]);
    } else {
      // It logs and publishes its failures.
      Serve(name, {.writers = &writers_, .wait = true}).IgnoreError();
    }
    if (files.empty() && before[name].empty()) models_.erase(name);
  }
  const bool emptied =
      had_models &&
      (models_.empty() ||
       (emptied_ && std::ranges::none_of(models_, [](const auto& model) {
          return model.second.is_served();
        })));
  if (!emptied_.exchange(emptied) && emptied)
    Log(LogLevel::kError,
        "the folder has no models left, so the server is not ready");
}

void Loader::WatchWriters() {
  std::set<std::string> paths;
  for (const auto& [name, files] : listing_) {
    for (const auto& [version, file] : files) paths.merge(file.Paths());
  }
  writers_.Watch(paths);
}

absl::StatusOr<Loader::Lock> Loader::TakeControl() {
  if (options_.control != ModelControl::kExplicit) {
    return absl::UnavailableError(
        "loading and unloading need --model-control-mode explicit");
  }
  const absl::Cleanup leave = [this] { --callers_; };
  if (++callers_ > kMaxCallers) {
    return absl::ResourceExhaustedError(absl::StrCat(
        kMaxCallers, " calls are already waiting to load or unload a model"));
  }
  return Lock(mutex_);
}

ModelVersions& Loader::Versions(const std::string& name) {
  return models_
      .try_emplace(name, name, options_.settings, runtime_, repository_)
      .first->second;
}

ModelFiles& Loader::FilesOf(const std::string& name) {
  const auto found = listing_.find(name);
  return found != listing_.end() ? found->second : no_files_;
}

// A folder that cannot be read, as when a mount drops, changes nothing.
absl::Status Loader::List(const std::string* name) {
  absl::StatusOr<Listing> listing =
      ListModels(options_, listing_, name, configs_);
  const bool failed_before = std::exchange(listing_failed_, !listing.ok());
  if (listing.ok()) {
    if (name == nullptr) {
      listing_ = *std::move(listing);
    } else {
      listing_.erase(*name);
      listing_.insert(listing->extract(*name));
    }
    return absl::OkStatus();
  }
  if (!failed_before) {
    Log(LogLevel::kError, "cannot read the folder of models",
        {{"reason", listing.status().message()}});
  }
  return absl::InternalError("the folder of models cannot be read");
}

void Loader::ListUnloaded() {
  for (const auto& [name, files] : listing_) Versions(name);
  for (auto next = models_.begin(); next != models_.end();) {
    auto& [name, versions] = *next;
    const bool idle = !requested_.contains(name);
    if (idle) versions.Unload(FilesOf(name));
    next = idle && !listing_.contains(name) ? models_.erase(next)
                                            : std::next(next);
  }
}

}  // namespace inlay
