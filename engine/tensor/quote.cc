#include "engine/tensor/quote.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace inlay {

std::string Abridge(absl::string_view text, size_t limit) {
  constexpr absl::string_view kEllipsis = "...";
  if (text.size() <= limit) return std::string(text);
  size_t end = limit - kEllipsis.size();
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Continuation bytes.
  return absl::StrCat(text.substr(0, end), kEllipsis);
}

std::string Quote(absl::string_view name) {
  constexpr size_t kLimit = 255;  // The longest file name, so model name.
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(Abridge(name, kLimit)),
                      "\"");
}

}  // namespace inlay
