#include "server/base/live_credentials.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <utility>

#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/text_file.h"
#include "server/base/threads.h"

namespace inlay {
namespace {

// A change is taken at the second look that finds it, when its writer is done.
constexpr std::chrono::milliseconds kCredentialsInterval{500};

// Such as a pipe, which has nothing to give a second time.
bool IsSpecial(const std::string& path) {
  std::error_code missing;
  return std::filesystem::is_other(path, missing);
}

std::string ContentsOf(const std::vector<std::string>& paths) {
  std::string contents;
  for (const std::string& path : paths) {
    const absl::StatusOr<std::string> bytes =
        ReadBytes(path, kMaxCredentialBytes);
    absl::StrAppend(&contents, bytes.ok() ? *bytes : bytes.status().ToString());
  }
  return contents;
}

}  // namespace

LiveCredentials::LiveCredentials(TlsFiles tls_paths, std::string token_path)
    : tls_paths_(std::move(tls_paths)), token_path_(std::move(token_path)) {}

absl::Status LiveCredentials::Start() {
  const auto& [certificate, key, authorities] = tls_paths_;
  if (certificate.empty() != key.empty() ||
      (certificate.empty() && !authorities.empty()))
    return Invalid("TLS needs both --tls-cert and --tls-key");
  const std::lock_guard lock(loading_);
  for (Group group :
       {Group{"certificates",
              {certificate, key, authorities},
              &LiveCredentials::LoadTls},
        Group{"token", {token_path_}, &LiveCredentials::LoadToken}}) {
    std::erase(group.paths, "");
    if (group.paths.empty()) continue;
    if (std::ranges::none_of(group.paths, IsSpecial)) {
      group.tried = ContentsOf(group.paths);
      groups_.push_back(group);
    }
    INLAY_RETURN_IF_ERROR((this->*group.load)());
  }
  if (!groups_.empty())
    watcher_ = Periodically(kCredentialsInterval, [this] { Look(); });
  return absl::OkStatus();
}

void LiveCredentials::Reload() {
  const std::lock_guard lock(loading_);
  for (Group& group : groups_) Reload(group, ContentsOf(group.paths));
}

void LiveCredentials::Look() {
  const std::lock_guard lock(loading_);
  for (Group& group : groups_) {
    const std::string before =
        std::exchange(group.seen, ContentsOf(group.paths));
    if (group.seen == before && before != group.tried) Reload(group, before);
  }
}

void LiveCredentials::Reload(Group& group, std::string contents) {
  group.tried = std::move(contents);
  const absl::Status loaded = (this->*group.load)();
  if (loaded.ok()) {
    Log(LogLevel::kInfo, absl::StrCat("reloaded the ", group.name));
  } else {
    Log(LogLevel::kError, absl::StrCat("keeping the old ", group.name),
        {{"reason", loaded.message()}});
  }
  const std::lock_guard lock(mutex_);
  if (loaded.ok()) {
    ++state_.reloads;
  } else {
    ++state_.failed_reloads;
  }
}

absl::Status LiveCredentials::LoadToken() {
  INLAY_ASSIGN_OR_RETURN(std::string token, ReadToken(token_path_));
  const std::lock_guard lock(mutex_);
  token_ = std::move(token);
  return absl::OkStatus();
}

absl::Status LiveCredentials::LoadTls() {
  INLAY_ASSIGN_OR_RETURN(TlsContext context, ReadServerTls(tls_paths_));
  const std::lock_guard lock(mutex_);
  state_.expiry = ExpiryOf(context);
  tls_ = std::move(context);
  return absl::OkStatus();
}

bool LiveCredentials::Accepts(absl::string_view authorization) const {
  if (token_path_.empty()) return true;
  const std::lock_guard lock(mutex_);
  return !token_.empty() && BearsToken(authorization, token_);
}

TlsContext LiveCredentials::tls() const {
  const std::lock_guard lock(mutex_);
  return tls_;
}

LiveCredentials::State LiveCredentials::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

}  // namespace inlay
