#include "server/hub/transfer.h"

#include <cerrno>
#include <cstdio>
#include <memory>

#include "absl/strings/strip.h"
#include "engine/tensor/status.h"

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

void Transfers::Prepare(const std::string& url) {
  client_.Prepare(url);
  client_.Set(CURLOPT_FOLLOWLOCATION, 1L);
  client_.Set(CURLOPT_MAXREDIRS, kMaxRedirects);
  client_.Set(CURLOPT_FAILONERROR, 1L);
  client_.Set(CURLOPT_CONNECTTIMEOUT, settings_.metadata_seconds);
  // A compressed reply would have another ETag.
  client_.Set(CURLOPT_ACCEPT_ENCODING, "identity");
  client_.SetFile(CURLOPT_CAINFO, settings_.authorities);
  if (settings_.token.empty()) return;
  client_.Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  client_.Set(CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
}

absl::Status Transfers::StatusOf(CURLcode result) const {
  if (result == CURLE_OK) return absl::OkStatus();
  if (result != CURLE_HTTP_RETURNED_ERROR)
    return absl::UnavailableError(client_.Explain(result));
  const int code = client_.http_status();
  const std::string message = absl::StrCat("the hub answered ", code);
  if (code == 404) return absl::NotFoundError(message);
  if (code == 401 || code == 403) return absl::PermissionDeniedError(message);
  return absl::UnavailableError(message);
}

std::string Transfers::Header(const char* name, bool last) const {
  curl_header* header = nullptr;
  for (int reply = 0; reply <= kMaxRedirects; ++reply) {
    if (curl_easy_header(client_.handle(), name, 0, CURLH_HEADER,
                         last ? -1 : reply, &header) == CURLHE_OK)
      return header->value;
  }
  return "";
}

absl::StatusOr<Transfers::Metadata> Transfers::Describe(
    const std::string& url) {
  Prepare(url);
  client_.Set(CURLOPT_NOBODY, 1L);
  client_.Set(CURLOPT_TIMEOUT, settings_.metadata_seconds);
  const absl::Status status = StatusOf(client_.Perform());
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
  client_.Set(CURLOPT_WRITEDATA, output.get());
  client_.Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{progress.earlier_bytes});
  client_.Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  client_.Set(CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  client_.Set(CURLOPT_NOPROGRESS, 0L);
  client_.Set(CURLOPT_XFERINFOFUNCTION, ReportProgress);
  client_.Set(CURLOPT_XFERINFODATA, &progress);
  const CURLcode result = client_.Perform();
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
      curl_easy_escape(client_.handle(), text.c_str(), 0), curl_free);
  return escaped.get();
}

}  // namespace inlay::hub
