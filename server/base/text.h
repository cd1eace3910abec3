// Text that is safe to send to a client or a log.
#ifndef SERVER_BASE_TEXT_H_
#define SERVER_BASE_TEXT_H_

#include <string>

#include "absl/status/status.h"
#include "engine/json/json.h"  // IWYU pragma: export

namespace inlay {

// Of an error: valid UTF-8, and short enough for any transport.
std::string MessageForClient(const absl::Status& error);

}  // namespace inlay

#endif  // SERVER_BASE_TEXT_H_
