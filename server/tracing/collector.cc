#include "server/tracing/collector.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/threads.h"

namespace inlay {
namespace {

constexpr std::chrono::milliseconds kLastChance{500};
// A reply is a count and a sentence. The rest of a longer one is discarded.
constexpr size_t kMaxReplyBytes = 64 << 10;

size_t AppendToReply(char* bytes, size_t /*one*/, size_t size, void* data) {
  std::string& reply = *static_cast<std::string*>(data);
  reply.append(bytes, std::min(size, kMaxReplyBytes - reply.size()));
  return size;
}

}  // namespace

Collector::Collector(const TraceOptions& options, std::stop_token stop)
    : stop_(std::move(stop)),
      on_stop_(stop_, [this] { end_ = Clock::now() + kLastChance; }) {
  client_.Prepare(options.url);
  client_.AddHeader("Content-Type: application/x-protobuf");
  client_.AddHeader("Expect:");
  for (const auto& [name, value] : options.headers)
    client_.AddHeader(absl::StrCat(name, ": ", value));
  client_.Set(CURLOPT_TIMEOUT_MS, options.timeout.count());
  client_.Set(CURLOPT_NOSIGNAL, 1L);
  client_.Set(CURLOPT_WRITEFUNCTION, AppendToReply);
  client_.Set(CURLOPT_WRITEDATA, &reply_);
  client_.Set(CURLOPT_NOPROGRESS, 0L);
  client_.Set(CURLOPT_XFERINFODATA, this);
  client_.Set(
      CURLOPT_XFERINFOFUNCTION,
      +[](void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
        return static_cast<Collector*>(self)->IsOutOfTime() ? 1 : 0;
      });
  client_.SetFile(CURLOPT_CAINFO, options.tls.authorities);
  client_.SetFile(CURLOPT_SSLCERT, options.tls.certificate);
  client_.SetFile(CURLOPT_SSLKEY, options.tls.key);
}

// The pauses let a collector restart, and keep an absent one from costing much.
absl::StatusOr<Rejection> Collector::Deliver(const std::string& body) {
  absl::StatusOr<Rejection> result = Post(body);
  for (const int seconds : {1, 2, 4}) {
    if (!absl::IsUnavailable(result.status()) || stop_.stop_requested()) break;
    SleepFor(std::max(std::chrono::seconds(seconds), retry_after()), stop_);
    result = Post(body);
  }
  return result;
}

absl::StatusOr<Rejection> Collector::Post(const std::string& body) {
  if (IsOutOfTime()) return absl::CancelledError("the server is stopping");
  reply_.clear();
  client_.Set(CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(body)});
  client_.Set(CURLOPT_POSTFIELDS, body.data());
  if (const CURLcode result = client_.Perform(); result != CURLE_OK) {
    if (IsOutOfTime()) return absl::CancelledError("the server is stopping");
    return absl::UnavailableError("no HTTP reply came from the collector: " +
                                  client_.Explain(result));
  }
  const int status = client_.http_status();
  if (status / 100 == 2) return RejectionIn(reply_);
  const bool is_passing = status == 429 || (status >= 502 && status <= 504);
  return absl::Status(
      is_passing ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown,
      absl::StrCat("the collector answered ", status));
}

std::chrono::seconds Collector::retry_after() const {
  constexpr curl_off_t kMostSeconds = 60;
  curl_off_t seconds = 0;
  curl_easy_getinfo(client_.handle(), CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(std::min(seconds, kMostSeconds));
}

}  // namespace inlay
