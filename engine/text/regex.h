// The patterns of tokenizer.json, which are written for Oniguruma, on PCRE2.
#ifndef ENGINE_TEXT_REGEX_H_
#define ENGINE_TEXT_REGEX_H_

#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/json/json.h"

namespace inlay::text {

// Immutable, and so thread-safe. Copies share their compiled code.
class Regex {
 public:
  // Takes the bytes of a match. Returns whether to go on.
  using OnMatch = absl::FunctionRef<bool(size_t begin, size_t end)>;

  Regex() = default;  // It matches nothing.

  // Refuses what would mean something else to PCRE2.
  static absl::StatusOr<Regex> Compile(absl::string_view pattern);

  // From {"String": ...} or {"Regex": ...}. An error is left in the document.
  static Regex Read(const JsonValue& pattern);

  // From left to right, with no overlaps. `text` is valid UTF-8. Fails if the
  // pattern backtracks too much.
  absl::Status ForEachMatch(absl::string_view text, OnMatch on_match) const;

 private:
  std::shared_ptr<const void> code_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_REGEX_H_
