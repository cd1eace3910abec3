// How a tensor lays out its strings: each after its 32-bit length.
#ifndef ENGINE_TENSOR_STRINGS_H_
#define ENGINE_TENSOR_STRINGS_H_

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace inlay {

// `value` is under 4 GiB.
inline void AppendString(absl::string_view value, std::string& bytes) {
  const auto length = static_cast<uint32_t>(value.size());
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length))
      .append(value.data(), value.size());
}

// Removes the first from `bytes`. None if they end within it.
inline std::optional<absl::string_view> TakeString(absl::string_view& bytes) {
  uint32_t length = 0;
  if (bytes.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof(length));
  if (bytes.size() - sizeof(length) < length) return std::nullopt;
  const absl::string_view value = bytes.substr(sizeof(length), length);
  bytes.remove_prefix(sizeof(length) + length);
  return value;
}

}  // namespace inlay

#endif  // ENGINE_TENSOR_STRINGS_H_
