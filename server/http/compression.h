// The content codings gzip and deflate.
#ifndef SERVER_HTTP_COMPRESSION_H_
#define SERVER_HTTP_COMPRESSION_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inlay {

// Reads either. It stops soon after `limit` bytes, so a result that is longer
// than that is incomplete.
absl::StatusOr<std::string> Inflate(absl::string_view bytes, size_t limit);

absl::StatusOr<std::string> Deflate(absl::string_view bytes, bool as_gzip);

}  // namespace inlay

#endif  // SERVER_HTTP_COMPRESSION_H_
