// The server's log, on standard error. A thread of its own writes it, and lines
// are dropped if its reader falls behind. Thread-safe.
#ifndef SERVER_BASE_LOG_H_
#define SERVER_BASE_LOG_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace inlay {

enum class LogFormat : uint8_t { kText, kJson };
enum class LogLevel : uint8_t { kInfo, kWarning, kError };

struct LogField {
  const char* name;
  absl::string_view value;
  bool is_number = false;  // If so, it is written with no quotes.
};

// Which lines are written. It is aligned to be one atomic word.
struct alignas(4) LogFilter {
  bool operator==(const LogFilter&) const = default;

  bool info = true;
  bool warning = true;
  bool error = true;
  bool requests = false;  // A line for each, whatever the others say.
};

LogFilter GetLogFilter();
void SetLogFilter(LogFilter filter);

// Call it before any other thread logs. The default is text.
void SetLogFormat(LogFormat format);

// Writes one line. Text from a client or a file belongs in `fields`, which are
// escaped and abridged. It waits a moment for the line to be written, unless
// the reader is behind already.
void Log(LogLevel level, absl::string_view message,
         absl::Span<const LogField> fields = {});

// Likewise, for a warning that clients can cause at will. It never waits, and
// drops what exceeds a modest rate.
void LogLimited(absl::string_view message,
                absl::Span<const LogField> fields = {});

// Likewise, for a line that was asked for, and so passes any filter. It never
// waits, and leaves room in the queue for the others.
void LogUnfiltered(LogLevel level, absl::string_view message,
                   absl::Span<const LogField> fields);

// For a field.
std::string SecondsSince(std::chrono::steady_clock::time_point start);

// Before the process ends: waits a moment for the lines that are unwritten.
void FlushLog();

int64_t DroppedLogLines();

}  // namespace inlay

#endif  // SERVER_BASE_LOG_H_
