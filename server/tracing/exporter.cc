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
  std::unique_lock lock(mutex_);
  if (queued_spans_ > 0 && queued_spans_ + spans > options_.queue_spans) {
    dropped_spans_ += spans;
    return;
  }
  queued_spans_ += spans;
  lock.unlock();
  const std::string encoded = EncodeSpans(trace);
  lock.lock();
  if (queue_.empty() || queue_.back().spans + spans > options_.batch_spans)
    queue_.emplace_back();
  queue_.back().encoded += encoded;
  queue_.back().spans += spans;
  if (HasWholeBatch()) filled_.notify_one();
}

bool Exporter::HasWholeBatch() const {
  return queue_.size() > 1 ||
         (!queue_.empty() && queue_.front().spans >= options_.batch_spans);
}

void Exporter::Stop() {
  if (thread_.request_stop()) thread_.join();
}

Exporter::Batch Exporter::NextBatch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  filled_.wait_for(lock, stop, options_.delay,
                   [this] { return HasWholeBatch(); });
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
  dropped_spans_ +=
      result.ok() ? std::clamp<int64_t>(result->spans, 0, spans) : spans;
  const bool was_failing = std::exchange(is_failing_, !result.ok());
  if (!result.ok()) {
    if (!was_failing)
      LogLimited("cannot send traces", {{"reason", result.status().message()}});
    return;
  }
  if (was_failing) Log(LogLevel::kInfo, "sending traces again");
  if (result->spans <= 0 && result->reason.empty()) return;
  if (std::exchange(last_objection_, result->reason) != result->reason)
    LogLimited("the collector objects to some spans",
               {{"reason", result->reason}});
}

}  // namespace inlay
