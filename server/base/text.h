// Text that comes from a client, or is safe to send to one or to a log.
#ifndef SERVER_BASE_TEXT_H_
#define SERVER_BASE_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/json/json.h"  // IWYU pragma: export

namespace inlay {

// Of an error: valid UTF-8, and short enough for any transport.
std::string MessageForClient(const absl::Status& error);

absl::StatusOr<int32_t> ParseWholeNumber(absl::string_view text, int32_t least);

// With %XX for each byte that is not printable ASCII, for %, and for those of
// `others`. So it is safe in a header's value.
std::string PercentEncoded(absl::string_view text,
                           absl::string_view others = "");

}  // namespace inlay

#endif  // SERVER_BASE_TEXT_H_
