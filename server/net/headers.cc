#include "server/net/headers.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace inlay {

void Headers::Add(absl::string_view name, absl::string_view value) {
  static_assert(kMaxHeaderBytes <= UINT16_MAX);
  constexpr size_t kUsualBytes = 256;  // Of all that a client library sends.
  if (text_.empty()) text_.reserve(kUsualBytes);
  const Sizes sizes = {.name = static_cast<uint16_t>(
                           std::min<size_t>(name.size(), kMaxHeaderBytes)),
                       .value = static_cast<uint16_t>(
                           std::min<size_t>(value.size(), kMaxHeaderBytes))};
  text_.append(reinterpret_cast<const char*>(&sizes), sizeof(sizes))
      .append(name.data(), sizes.name)
      .append(value.data(), sizes.value);
}

std::optional<absl::string_view> Headers::FindNext(absl::string_view name,
                                                   size_t& at) const {
  while (at < text_.size()) {
    Sizes sizes;
    std::memcpy(&sizes, &text_[at], sizeof(sizes));
    const char* field = &text_[at + sizeof(sizes)];
    at += sizeof(sizes) + sizes.name + sizes.value;
    if (sizes.name == name.size() &&
        absl::EqualsIgnoreCase({field, sizes.name}, name))
      return absl::string_view(field + sizes.name, sizes.value);
  }
  return std::nullopt;
}

absl::string_view Headers::operator[](absl::string_view name) const {
  size_t at = 0;
  return FindNext(name, at).value_or("");
}

std::string Headers::Joined(absl::string_view name) const {
  std::string list;
  for (size_t at = 0; const auto value = FindNext(name, at);)
    absl::StrAppend(&list, list.empty() ? "" : ",", *value);
  return list;
}

}  // namespace inlay
