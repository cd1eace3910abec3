#include "server/repository/repository.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"

namespace inlay {
namespace {

std::vector<std::string> Served(const ModelStatus& model) {
  std::vector<std::string> served;
  for (const auto& [number, version] : model.versions) {
    if (version.model) served.push_back(version.model->version);
  }
  std::ranges::reverse(served);
  return served;
}

std::string List(const std::vector<std::string>& names) {
  if (names.empty()) return "none";
  return absl::StrJoin(names, ", ", [](std::string* text, const auto& name) {
    text->append(Quote(name));
  });
}

std::string WhyNotServed(const VersionStatus& version) {
  return version.loading ? "it is loading" : version.reason;
}

}  // namespace

const char* VersionStatus::state() const {
  if (model) return "READY";
  return loading ? "LOADING" : "UNAVAILABLE";
}

absl::StatusOr<ModelHandle> Repository::Find(const std::string& name,
                                             const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return UnknownModel(name);
  const auto& versions = found->second.versions;
  for (const auto& [number, status] : versions) {
    if (version.empty() ? !status.model : version != absl::StrCat(number)) {
      continue;
    }
    if (status.model) return status.model;
    return absl::UnavailableError(
        absl::StrCat("version ", number, " of model ", Quote(name),
                     " is not ready: ", WhyNotServed(status)));
  }
  if (version.empty()) {
    return absl::NotFoundError(absl::StrCat(
        not_found_words_, "model ", Quote(name),
        " has no version ready: ", WhyNotServed(versions.begin()->second)));
  }
  return absl::NotFoundError(
      absl::StrCat(not_found_words_, "model ", Quote(name), " has no version ",
                   Quote(version), "; it has ", List(Served(found->second))));
}

std::vector<ModelHandle> Repository::Newest() const {
  const std::lock_guard lock(mutex_);
  std::vector<ModelHandle> newest;
  for (const auto& [name, model] : models_) {
    for (const auto& [number, version] : model.versions) {
      if (!version.model) continue;
      newest.push_back(version.model);
      break;
    }
  }
  return newest;
}

std::vector<std::string> Repository::VersionsOf(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return {};
  return Served(found->second);
}

bool Repository::ServesAll() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(models_, [](const auto& entry) {
    const auto has_failed = [](const auto& version) {
      return version.second.problem > FileProblem::kChanging;
    };
    return std::ranges::any_of(entry.second.versions, has_failed) &&
           Served(entry.second).empty();
  });
}

bool Repository::Lists(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return models_.contains(name);
}

std::map<std::string, ModelStatus> Repository::Index() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

void Repository::Publish(const std::string& name, ModelStatus status) {
  const std::lock_guard watching(watcher_mutex_);
  if (watcher_) watcher_(name, status);
  // The old status leaves in `status`, so its models are freed without the
  // lock.
  const std::lock_guard lock(mutex_);
  std::swap(models_[name], status);
  if (models_[name].versions.empty()) models_.erase(name);
}

void Repository::Watch(Watcher watcher) {
  const std::lock_guard lock(watcher_mutex_);
  watcher_ = std::move(watcher);
}

absl::Status Repository::UnknownModel(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [other, status] : models_) {
    if (!Served(status).empty()) names.push_back(other);
  }
  return absl::NotFoundError(absl::StrCat(not_found_words_, "unknown model ",
                                          Quote(name), "; the server has ",
                                          List(names)));
}

}  // namespace inlay
