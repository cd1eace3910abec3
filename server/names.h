// Finding tensors by name, and naming things in error messages.
#ifndef SERVER_NAMES_H_
#define SERVER_NAMES_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay {

// `text` if it fits in `limit` bytes; otherwise its start and "...", cut
// between UTF-8 characters. `limit` is at least 3.
std::string Abridge(absl::string_view text, size_t limit);

// `text` with U+FFFD for whatever is not UTF-8, which the protocol and
// Prometheus both insist on.
std::string ValidUtf8(absl::string_view text);

// A name from outside, fit for a message: in quotes, escaped, and abridged.
std::string Quote(absl::string_view name);

// The quoted names with commas between them, or "none".
std::string QuoteNames(absl::Span<const TensorSpec> specs);

// An error from the engine. If it ran out of memory, adds the flag to raise.
absl::Status NameMemoryFlag(const absl::Status& error);

// The index of `name` in `specs`, or INVALID_ARGUMENT with the names that
// exist. `role` is "input" or "output".
absl::StatusOr<size_t> FindTensor(absl::Span<const TensorSpec> specs,
                                  absl::string_view name,
                                  absl::string_view role);

}  // namespace inlay

#endif  // SERVER_NAMES_H_
