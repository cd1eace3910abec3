#include "server/tracing/exporter.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "server/base/log.h"
#include "server/base/threads.h"
#include "server/base/version.h"
#include "server/tracing/collector.h"

namespace inlay {
namespace {

TraceOptions Completed(TraceOptions options) {
  options.resource.emplace("service.name", kServerName);
  options.resource.emplace("service.version", ServerVersion());
  // So that the queue has room while a batch is taken from it.
  options.batch_spans =
      std::min(options.batch_spans, options.queue_spans / 2 + 1);
  return options;
}

}  // namespace

Exporter::Exporter(TraceOptions options)
    : options_(Completed(std::move(options))),
      thread_(std::bind_front(&Exporter::Work, this)) {}

void Exporter::Add(const Trace& trace) {
  const int64_t spans = trace.root.TreeSize();
  const std::string encoded = EncodeSpans(trace);
  const std::lock_guard lock(mutex_);
  if (!queue_.empty() && queued_spans_ + spans > options_.queue_spans) {
    dropped_spans_ += spans;
    return;
  }
  if (queue_.empty() || queue_.back().spans + spans > options_.batch_spans)
    queue_.emplace_back();
  queue_.back().encoded += encoded;
  queue_.back().spans += spans;
  queued_spans_ += spans;
  if (queued_spans_ >= options_.batch_spans) filled_.notify_one();
}

void Exporter::Stop() {
  if (thread_.request_stop()) thread_.join();
}

Exporter::Batch Exporter::NextBatch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  filled_.wait_for(lock, stop, options_.delay,
                   [this] { return queued_spans_ >= options_.batch_spans; });
  if (queue_.empty()) return {};
  Batch batch = std::move(queue_.front());
  queue_.pop_front();
  queued_spans_ -= batch.spans;
  return batch;
}

void Exporter::Work(const std::stop_token& stop) {
  BlockSignals();
  Collector collector(options_, stop);
  while (true) {
    const bool is_stopping = stop.stop_requested();
    auto [encoded, spans] = NextBatch(stop);
    if (spans > 0) {
      Account(spans, collector.Deliver(
                         EncodeRequest(options_.resource, std::move(encoded))));
    } else if (is_stopping) {
      return;
    }
  }
}

// Only a change is logged, since a collector may be away for days.
void Exporter::Account(int64_t spans, const absl::StatusOr<Rejection>& result) {
  const int64_t lost =
      result.ok() ? std::clamp<int64_t>(result->spans, 0, spans) : spans;
  dropped_spans_ += lost;
  const bool was_failing = std::exchange(is_failing_, lost > 0);
  if (was_failing == is_failing_) return;
  if (!is_failing_) return Log(LogLevel::kInfo, "sending traces again");
  const std::string reason =
      result.ok() ? "the collector rejected some spans: " + result->reason
                  : std::string(result.status().message());
  LogLimited("cannot send traces", {{"reason", reason}});
}

}  // namespace inlay
