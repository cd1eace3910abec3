// The server's log, on standard error. Thread-safe.
#ifndef SERVER_LOG_H_
#define SERVER_LOG_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inlay {

// `message` is written as it is, so it must hold nothing from a client.
void LogInfo(absl::string_view message);

// Writes one line, whatever the client put in `id` or caused `error` to say.
void LogFailedRequest(absl::string_view id, const absl::Status& error);

}  // namespace inlay

#endif  // SERVER_LOG_H_
