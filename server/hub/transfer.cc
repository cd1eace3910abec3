#include "server/hub/transfer.h"

#include <curl/curl.h>

#include <cerrno>
#include <cstdio>
#include <memory>

#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "server/base/version.h"

namespace inlay::hub {
namespace {

constexpr long kMaxRedirects =
    10;  // NOLINT(google-runtime-int): libcurl's type.

struct Progress {
  int64_t earlier_bytes;
  Transfers::OnProgress on_progress;
};

int ReportProgress(void* data, curl_off_t total, curl_off_t done,
                   curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
  const auto& [earlier, on_progress] = *static_cast<const Progress*>(data);
  if (done > 0) on_progress(earlier + done, earlier + total);
  return 0;
}

}  // namespace

Transfers::Transfers(const Settings& settings)
    : settings_(settings), curl_(curl_easy_init()) {}

Transfers::~Transfers() { curl_easy_cleanup(curl_); }

void Transfers::Prepare(const std::string& url) {
  curl_easy_reset(curl_);
  error_.assign(CURL_ERROR_SIZE, '\0');
  curl_easy_setopt(curl_, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(curl_, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl_, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl_, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl_, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, settings_.metadata_seconds);
  // A compressed reply would have another ETag.
  curl_easy_setopt(curl_, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl_, CURLOPT_USERAGENT,
                   absl::StrCat(kServerName, "/", ServerVersion()).c_str());
  if (!settings_.authorities.empty())
    curl_easy_setopt(curl_, CURLOPT_CAINFO, settings_.authorities.c_str());
  if (settings_.token.empty()) return;
  curl_easy_setopt(curl_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl_, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
}

absl::Status Transfers::StatusOf(int result) const {
  if (result == CURLE_OK) return absl::OkStatus();
  long code = 0;  // NOLINT(google-runtime-int)
  curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &code);
  if (result != CURLE_HTTP_RETURNED_ERROR) {
    return absl::UnavailableError(
        error_[0] != '\0' ? error_.c_str()
                          : curl_easy_strerror(static_cast<CURLcode>(result)));
  }
  const std::string message = absl::StrCat("the hub answered ", code);
  if (code == 404) return absl::NotFoundError(message);
  if (code == 401 || code == 403) return absl::PermissionDeniedError(message);
  return absl::UnavailableError(message);
}

std::string Transfers::Header(const char* name, bool last) const {
  curl_header* header = nullptr;
  for (int reply = 0; reply <= kMaxRedirects; ++reply) {
    if (curl_easy_header(curl_, name, 0, CURLH_HEADER, last ? -1 : reply,
                         &header) == CURLHE_OK)
      return header->value;
  }
  return "";
}

absl::StatusOr<Transfers::Metadata> Transfers::Describe(
    const std::string& url) {
  Prepare(url);
  curl_easy_setopt(curl_, CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl_, CURLOPT_TIMEOUT, settings_.metadata_seconds);
  const absl::Status status = StatusOf(curl_easy_perform(curl_));
  // The hub gives this as it redirects to a store, which may refuse a HEAD.
  std::string etag = Header("X-Linked-Etag");
  if (etag.empty()) {
    INLAY_RETURN_IF_ERROR(status);
    etag = Header("ETag", /*last=*/true);
  }
  return Metadata{
      .commit = Header("X-Repo-Commit"),
      .etag = std::string(absl::StripSuffix(
          absl::StripPrefix(absl::StripPrefix(etag, "W/"), "\""), "\""))};
}

absl::Status Transfers::Download(const std::string& url,
                                 const std::filesystem::path& file,
                                 OnProgress on_progress) {
  const std::unique_ptr<FILE, int (*)(FILE*)> output(
      std::fopen(file.c_str(), "abe"), std::fclose);
  if (!output) return absl::ErrnoToStatus(errno, file.string());
  std::setbuf(output.get(), nullptr);  // So that a full disk shows at once.
  Progress progress{std::ftell(output.get()), on_progress};
  Prepare(url);
  curl_easy_setopt(curl_, CURLOPT_WRITEDATA, output.get());
  curl_easy_setopt(curl_, CURLOPT_RESUME_FROM_LARGE,
                   curl_off_t{progress.earlier_bytes});
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  curl_easy_setopt(curl_, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, ReportProgress);
  curl_easy_setopt(curl_, CURLOPT_XFERINFODATA, &progress);
  const CURLcode result = curl_easy_perform(curl_);
  if (result == CURLE_WRITE_ERROR) {
    return absl::ResourceExhaustedError("cannot write " + file.string() +
                                        "; its disk may be full");
  }
  if (result == CURLE_RANGE_ERROR)
    return absl::DataLossError("the hub cannot resume it");
  return StatusOf(result);
}

std::string Transfers::Escape(const std::string& text) const {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(curl_, text.c_str(), 0), curl_free);
  return escaped.get();
}

}  // namespace inlay::hub
