#include "server/tracing/exporter.h"

#include <curl/curl.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/version.h"

namespace inlay {
namespace {

constexpr std::chrono::milliseconds kLastChance{500};

TraceOptions Completed(TraceOptions options) {
  options.resource.emplace("service.name", kServerName);
  options.resource.emplace("service.version", ServerVersion());
  // So that the queue has room while a batch is taken from it.
  options.batch_spans =
      std::min(options.batch_spans, options.queue_spans / 2 + 1);
  return options;
}

}  // namespace

// It keeps its connection open. One thread uses it.
class Exporter::Collector {
 public:
  Collector(const TraceOptions& options, std::stop_token stop)
      : stop_(std::move(stop)) {
    AddHeader("Content-Type: application/x-protobuf");
    AddHeader("Expect:");
    for (const auto& [name, value] : options.headers)
      AddHeader(absl::StrCat(name, ": ", value));
    Set(CURLOPT_URL, options.url.c_str());
    Set(CURLOPT_HTTPHEADER, headers_.get());
    Set(CURLOPT_USERAGENT,
        absl::StrCat(kServerName, "/", ServerVersion()).c_str());
    Set(CURLOPT_TIMEOUT_MS, options.timeout.count());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(
        CURLOPT_WRITEFUNCTION,
        +[](char*, size_t, size_t bytes, void*) { return bytes; });
    Set(CURLOPT_NOPROGRESS, 0L);
    Set(CURLOPT_XFERINFODATA, this);
    Set(
        CURLOPT_XFERINFOFUNCTION,
        +[](void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
          return static_cast<Collector*>(self)->IsOutOfTime() ? 1 : 0;
        });
    for (const auto& [option, path] :
         {std::pair(CURLOPT_CAINFO, options.tls.authorities),
          std::pair(CURLOPT_SSLCERT, options.tls.certificate),
          std::pair(CURLOPT_SSLKEY, options.tls.key)}) {
      if (!path.empty()) Set(option, path.c_str());
    }
  }

  // Fails with UNAVAILABLE where OTLP allows another try.
  absl::Status Post(const std::string& body) {
    if (IsOutOfTime()) return absl::CancelledError("the server is stopping");
    Set(CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(body)});
    Set(CURLOPT_POSTFIELDS, body.data());
    if (const CURLcode result = curl_easy_perform(curl_.get());
        result != CURLE_OK) {
      if (IsOutOfTime()) return absl::CancelledError("the server is stopping");
      return absl::UnavailableError(
          absl::StrCat("no HTTP reply came from the collector: ",
                       curl_easy_strerror(result)));
    }
    long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2) return absl::OkStatus();
    const bool is_passing = status == 429 || (status >= 502 && status <= 504);
    return {is_passing ? absl::StatusCode::kUnavailable
                       : absl::StatusCode::kUnknown,
            absl::StrCat("the collector answered ", status)};
  }

  // What the last reply asked for, or zero.
  std::chrono::seconds retry_after() const {
    constexpr curl_off_t kMostSeconds = 60;
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    return std::chrono::seconds(std::min(seconds, kMostSeconds));
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }
  void AddHeader(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }
  bool IsOutOfTime() const { return Clock::now() > end_.load(); }

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{
      nullptr, curl_slist_free_all};
  const std::unique_ptr<void, void (*)(CURL*)> curl_{curl_easy_init(),
                                                     curl_easy_cleanup};
  const std::stop_token stop_;
  std::atomic<Clock::time_point> end_ = Clock::time_point::max();
  const std::stop_callback<std::function<void()>> on_stop_{
      stop_, [this] { end_ = Clock::now() + kLastChance; }};
};

Exporter::Exporter(TraceOptions options)
    : options_(Completed(std::move(options))),
      thread_(std::bind_front(&Exporter::Work, this)) {}

void Exporter::Add(Trace trace) {
  const int64_t spans = trace.root->TreeSize();
  const std::lock_guard lock(mutex_);
  if (!queue_.empty() && queued_spans_ + spans > options_.queue_spans) {
    dropped_spans_ += spans;
    return;
  }
  queue_.push_back(std::move(trace));
  queued_spans_ += spans;
  if (queued_spans_ >= options_.batch_spans) filled_.notify_one();
}

void Exporter::Stop() {
  if (thread_.request_stop()) thread_.join();
}

std::vector<Trace> Exporter::NextBatch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  filled_.wait_for(lock, stop, options_.delay,
                   [this] { return queued_spans_ >= options_.batch_spans; });
  std::vector<Trace> batch;
  for (int64_t spans = 0; !queue_.empty(); queue_.pop_front()) {
    const int64_t more = queue_.front().root->TreeSize();
    if (!batch.empty() && spans + more > options_.batch_spans) break;
    spans += more;
    queued_spans_ -= more;
    batch.push_back(std::move(queue_.front()));
  }
  return batch;
}

// The pauses let a collector restart, and keep an absent one from costing much.
absl::Status Exporter::Deliver(const std::string& body, Collector& collector,
                               const std::stop_token& stop) {
  absl::Status status = collector.Post(body);
  for (const int seconds : {1, 2, 4}) {
    if (!absl::IsUnavailable(status) || stop.stop_requested()) break;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(
        lock, stop,
        std::max(std::chrono::seconds(seconds), collector.retry_after()),
        [] { return false; });
    status = collector.Post(body);
  }
  return status;
}

void Exporter::Work(const std::stop_token& stop) {
  sigset_t all;  // SIGPIPE too, for a collector that has gone.
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  Collector collector(options_, stop);
  TraceEncoder encoder(options_.resource);
  for (bool was_failing = false;;) {
    const bool is_stopping = stop.stop_requested();
    const std::vector<Trace> batch = NextBatch(stop);
    if (batch.empty() && is_stopping) return;
    if (batch.empty()) continue;
    const absl::Status status = Deliver(encoder.Encode(batch), collector, stop);
    if (!status.ok()) {
      for (const Trace& trace : batch) dropped_spans_ += trace.root->TreeSize();
    }
    if (std::exchange(was_failing, !status.ok()) != status.ok()) continue;
    if (status.ok()) {
      Log(LogLevel::kInfo, "sending traces again");
    } else {
      LogLimited("cannot send traces", {{"reason", status.message()}});
    }
  }
}

}  // namespace inlay
