#include "server/repository/loader.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inlay {
namespace {

// Each holds one of the transport's threads.
constexpr int kMaxCallers = 64;

std::string Absent(const std::string& name) {
  return absl::StrCat("the folder has no model ", Quote(name));
}

}  // namespace

absl::Status Loader::LoadFirst() {
  const Lock lock(mutex_);
  INLAY_ASSIGN_OR_RETURN(listing_, ListModels(options_, listing_));
  INLAY_ASSIGN_OR_RETURN(const std::vector<std::string> names, FirstNames());
  bool serving = names.empty() || options_.exit_on_error == false;
  const bool polls = options_.control == ModelControl::kPoll;
  std::vector<std::string> reasons;
  for (const std::string& name : names) {
    const absl::Status result = Versions(name).Serve(
        FilesOf(name), {.versions = options_.versions,
                        .writers = polls ? &writers_ : nullptr});
    const bool comes_later = polls && absl::IsAborted(result);
    if (options_.exit_on_error == true && !result.ok() && !comes_later)
      return Invalid(result.message(), " (--exit-on-error)");
    serving |= comes_later || Versions(name).is_served();
    reasons.emplace_back(result.message());
    requested_.insert(name);
  }
  if (!serving) return Invalid(absl::StrJoin(reasons, "; "));
  ListUnloaded();
  if (polls) WatchWriters();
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

void Loader::Start() {
  const Lock lock(mutex_);
  for (const std::string& path : options_.paths) {
    if (options_.name.empty() && LooksLikeOneModel(path, options_)) {
      Log(LogLevel::kWarning,
          "this looks like one model's folder, but is served as a folder of "
          "models: serve its parent, or add --model-name",
          {{"folder", ValidUtf8(path)}});
    }
  }
  for (const auto& [name, versions] : models_) versions.LogAll();
  if (options_.control == ModelControl::kPoll) {
    poller_ = std::jthread(std::bind_front(&Loader::PollUntil, this));
  }
}

absl::Status Loader::Load(const std::string& name) {
  INLAY_ASSIGN_OR_RETURN(const Lock lock, TakeControl());
  INLAY_RETURN_IF_ERROR(List(&name));
  if (!listing_.contains(name)) return absl::InternalError(Absent(name));
  requested_.insert(name);
  const absl::Status result = Versions(name).Serve(
      FilesOf(name),
      {.versions = options_.versions, .retry = true, .log = true});
  if (result.ok() || absl::IsResourceExhausted(result)) return result;
  return Invalid(result.message());
}

absl::Status Loader::Unload(const std::string& name) {
  INLAY_ASSIGN_OR_RETURN(const Lock lock, TakeControl());
  if (requested_.erase(name) != 0) Versions(name).Unload(FilesOf(name));
  return absl::OkStatus();
}

void Loader::RefreshIndex() {
  if (options_.control != ModelControl::kExplicit) return;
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
  for (auto next = models_.begin(); next != models_.end();) {
    auto& [name, versions] = *next;
    ModelFiles& files = FilesOf(name);
    if (files != before[name]) {
      versions.NoteChanges(files, before[name]);
    } else {
      // It logs and publishes its failures.
      versions
          .Serve(files, {.versions = options_.versions,
                         .writers = &writers_,
                         .wait = true,
                         .log = true})
          .IgnoreError();
    }
    const bool gone = files.empty() && before[name].empty();
    next = gone ? models_.erase(next) : std::next(next);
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

void Loader::PollUntil(const std::stop_token& stop) {
  const std::chrono::duration<double> interval(options_.poll_seconds);
  std::mutex mutex;
  Lock lock(mutex);
  std::condition_variable_any alarm;
  while (!alarm.wait_for(lock, stop, interval,
                         [&] { return stop.stop_requested(); })) {
    Poll();
  }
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
  absl::StatusOr<Listing> listing = ListModels(options_, listing_, name);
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
