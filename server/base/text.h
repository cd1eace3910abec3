// Text that is safe to send to a client or a log.
#ifndef SERVER_BASE_TEXT_H_
#define SERVER_BASE_TEXT_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/json/json.h"  // IWYU pragma: export

namespace inlay {

// Of an error: valid UTF-8, and short enough for any transport.
std::string MessageForClient(const absl::Status& error);

// With %XX for each byte that is not printable ASCII, for %, and for those of
// `others`. So it is safe in a header's value.
std::string PercentEncoded(absl::string_view text,
                           absl::string_view others = "");

}  // namespace inlay

#endif  // SERVER_BASE_TEXT_H_
