// The server's log, on standard error. Thread-safe.
#ifndef SERVER_LOG_H_
#define SERVER_LOG_H_

#include <cstdint>
#include <initializer_list>

#include "absl/strings/string_view.h"

namespace inlay {

enum class LogFormat : uint8_t { kText, kJson };
enum class LogLevel : uint8_t { kInfo, kWarning, kError };

struct LogField {
  const char* name;
  absl::string_view value;
};

// Call it before any other thread logs. The default is text.
void SetLogFormat(LogFormat format);

// Writes one line. Text from a client or a file belongs in `fields`, which are
// escaped and abridged.
void Log(LogLevel level, absl::string_view message,
         std::initializer_list<LogField> fields = {});

}  // namespace inlay

#endif  // SERVER_LOG_H_
