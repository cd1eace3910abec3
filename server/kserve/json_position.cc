#include "server/kserve/json_position.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/base/text.h"

namespace inlay::kserve {
namespace {

// Where the first string that is not closed on its line, or holds a control
// character, goes wrong.
size_t FindBadString(absl::string_view text) {
  size_t start = absl::string_view::npos;  // Of the string that is open.
  for (size_t i = 0; i < text.size(); ++i) {
    const bool open = start != absl::string_view::npos;
    if (open && static_cast<unsigned char>(text[i]) < ' ') return i;
    if (text[i] == '"') start = open ? absl::string_view::npos : i;
    if (open && text[i] == '\\') ++i;
  }
  return std::min(start, text.size());
}

// simdjson checks the whole text for some faults before it reads any, and does
// not say where those are.
size_t OffsetOf(simdjson::error_code error, absl::string_view text,
                simdjson::ondemand::document& document) {
  switch (error) {
    case simdjson::UTF8_ERROR:
      return std::ranges::mismatch(text, ValidUtf8(text)).in1 - text.begin();
    case simdjson::UNCLOSED_STRING:
    case simdjson::UNESCAPED_CHARS:
      return FindBadString(text);
    case simdjson::EMPTY:
    case simdjson::MEMALLOC:
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return text.size();
    default:
      const char* location = nullptr;
      return document.current_location().get(location) ? text.size()
                                                       : location - text.data();
  }
}

}  // namespace

std::string PositionOf(simdjson::error_code error,
                       const simdjson::padded_string& text,
                       simdjson::ondemand::document& document) {
  const absl::string_view before(
      text.data(), OffsetOf(error, {text.data(), text.size()}, document));
  return absl::StrCat("line ", 1 + std::ranges::count(before, '\n'),
                      ", column ", before.size() - before.rfind('\n'));
}

}  // namespace inlay::kserve
