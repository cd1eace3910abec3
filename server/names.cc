#include "server/names.h"

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/status.h"

namespace inlay {

std::string Abridge(absl::string_view text, size_t limit) {
  constexpr absl::string_view kEllipsis = "...";
  if (text.size() <= limit) return std::string(text);
  size_t end = limit - kEllipsis.size();
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Continuation bytes.
  return absl::StrCat(text.substr(0, end), kEllipsis);
}

std::string ValidUtf8(absl::string_view text) {
  using nlohmann::json;
  return json::parse(json(std::string(text))
                         .dump(-1, ' ', false, json::error_handler_t::replace));
}

std::string Quote(absl::string_view name) {
  constexpr size_t kLimit = 255;  // The longest file name, so model name.
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(Abridge(name, kLimit)),
                      "\"");
}

std::string QuoteNames(absl::Span<const TensorSpec> specs) {
  if (specs.empty()) return "none";
  return absl::StrJoin(specs, ", ", [](std::string* text, const auto& spec) {
    text->append(Quote(spec.name));
  });
}

absl::Status NameMemoryFlag(const absl::Status& error) {
  if (!absl::IsResourceExhausted(error)) return error;
  return {error.code(), absl::StrCat(error.message(), " (--memory-limit)")};
}

absl::StatusOr<size_t> FindTensor(absl::Span<const TensorSpec> specs,
                                  absl::string_view name,
                                  absl::string_view role) {
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].name == name) return i;
  }
  return Invalid("unknown ", role, " ", Quote(name), "; the model's ", role,
                 "s are ", QuoteNames(specs));
}

}  // namespace inlay
