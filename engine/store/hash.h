// XXH3 hashes of 128 bits, as 32 hexadecimal digits.
#ifndef ENGINE_STORE_HASH_H_
#define ENGINE_STORE_HASH_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inlay {

inline constexpr size_t kHashLength = 32;

// Of the pieces, end to end.
std::string Hash(absl::Span<const std::string_view> pieces);

absl::StatusOr<std::string> HashFile(const std::string& path);

}  // namespace inlay

#endif  // ENGINE_STORE_HASH_H_
