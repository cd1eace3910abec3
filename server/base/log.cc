#include "server/base/log.h"

#include <spdlog/details/log_msg_buffer.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "engine/tensor/quote.h"
#include "server/base/text.h"
#include "server/base/threads.h"

namespace inlay {
namespace {

// Log collectors split or drop lines from 16 KiB.
constexpr size_t kMaxFieldBytes = 2048;

// Of unwritten lines. It is thousands of the usual ones.
constexpr size_t kMaxQueuedBytes = 1 << 20;
// A reader that takes longer over a line is not waited for.
constexpr std::chrono::milliseconds kPatience{100};
// For the lines that clients cause: one per interval, after a burst.
constexpr std::chrono::milliseconds kLimitedInterval{100};
constexpr int kLimitedBurst = 100;

// spdlog's own queue cannot be flushed with a timeout.
class Logger {
 public:
  using Clock = std::chrono::steady_clock;

  Logger() { std::thread(&Logger::Write, this).detach(); }

  LogFormat format() const { return format_; }
  int64_t dropped() const { return dropped_; }

  void SetFormat(LogFormat format) {
    format_ = format;
    sink_.set_pattern(format == LogFormat::kJson
                          ? R"({"time":"%Y-%m-%dT%T.%e%z","level":"%l",%v})"
                          : "%+");
  }

  bool AllowsLimited() {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    const Clock::time_point next =
        std::max(limited_until_, now) + kLimitedInterval;
    const bool allows = next - now <= kLimitedBurst * kLimitedInterval;
    if (allows) limited_until_ = next;
    dropped_ += allows ? 0 : 1;
    return allows;
  }

  void Add(spdlog::level::level_enum level, const std::string& line,
           size_t most_queued) {
    const std::lock_guard lock(mutex_);
    if (queued_bytes_ + line.size() > most_queued) {
      ++dropped_;
      return;
    }
    queued_bytes_ += line.size();
    lines_.emplace_back(spdlog::details::log_msg("", level, line));
    changed_.notify_all();
  }

  void Flush() {
    std::unique_lock lock(mutex_);
    if (!behind_)
      behind_ =
          !changed_.wait_for(lock, kPatience, [&] { return lines_.empty(); });
  }

 private:
  void Write() {
    BlockSignals();
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return !lines_.empty(); });
      const spdlog::details::log_msg& line = lines_.front();
      lock.unlock();
      sink_.log(line);
      lock.lock();
      queued_bytes_ -= line.payload.size();
      lines_.pop_front();
      if (!lines_.empty()) continue;
      behind_ = false;
      changed_.notify_all();
    }
  }

  spdlog::sinks::stderr_color_sink_mt sink_;
  LogFormat format_ = LogFormat::kText;
  std::atomic<int64_t> dropped_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<spdlog::details::log_msg_buffer> lines_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool behind_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point limited_until_ ABSL_GUARDED_BY(mutex_);
};

// Never destroyed, since its thread may be in a write that does not end.
Logger& TheLogger() {
  static Logger& logger = *new Logger;
  return logger;
}

std::string JsonField(absl::string_view text) {
  return JsonString(Abridge(text, kMaxFieldBytes));
}

void Enqueue(LogLevel level, absl::string_view message,
             absl::Span<const LogField> fields,
             size_t most_queued = kMaxQueuedBytes) {
  constexpr spdlog::level::level_enum kLevels[] = {
      spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const bool json = TheLogger().format() == LogFormat::kJson;
  std::string line =
      json ? R"("message":)" + JsonField(message) : std::string(message);
  for (const auto& [name, value, is_number] : fields) {
    line += json ? fmt::format(R"(,"{}":)", name) : fmt::format(" {}=", name);
    if (is_number) {
      line.append(value.data(), value.size());
    } else {
      line +=
          json ? JsonField(value)
               : fmt::format("{:?}", ValidUtf8(Abridge(value, kMaxFieldBytes)));
    }
  }
  TheLogger().Add(kLevels[static_cast<int>(level)], line, most_queued);
}

std::atomic<LogFilter> log_filter = LogFilter();

bool PassesFilter(LogLevel level) {
  const LogFilter filter = log_filter;
  if (level == LogLevel::kInfo) return filter.info;
  return level == LogLevel::kWarning ? filter.warning : filter.error;
}

}  // namespace

LogFilter GetLogFilter() { return log_filter; }

void SetLogFilter(LogFilter filter) { log_filter = filter; }

void SetLogFormat(LogFormat format) { TheLogger().SetFormat(format); }

void Log(LogLevel level, absl::string_view message,
         absl::Span<const LogField> fields) {
  if (!PassesFilter(level)) return;
  Enqueue(level, message, fields);
  FlushLog();
}

void LogLimited(absl::string_view message, absl::Span<const LogField> fields) {
  if (PassesFilter(LogLevel::kWarning) && TheLogger().AllowsLimited())
    Enqueue(LogLevel::kWarning, message, fields);
}

void LogUnfiltered(LogLevel level, absl::string_view message,
                   absl::Span<const LogField> fields) {
  Enqueue(level, message, fields, kMaxQueuedBytes / 4 * 3);
}

std::string SecondsSince(std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> time = Logger::Clock::now() - start;
  return fmt::format("{:.3f}", time.count());
}

void FlushLog() { TheLogger().Flush(); }

int64_t DroppedLogLines() { return TheLogger().dropped(); }

}  // namespace inlay
