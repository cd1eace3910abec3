// Text from a file or a request, made fit for a message.
#ifndef ENGINE_TENSOR_QUOTE_H_
#define ENGINE_TENSOR_QUOTE_H_

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace inlay {

// `text` if it fits in `limit` bytes; otherwise its start and "...", cut
// between UTF-8 characters. `limit` is at least 3.
std::string Abridge(absl::string_view text, size_t limit);

// `name` in quotes, escaped, and abridged.
std::string Quote(absl::string_view name);

}  // namespace inlay

#endif  // ENGINE_TENSOR_QUOTE_H_
