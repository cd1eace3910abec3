#include "engine/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "engine/text/unicode.h"

namespace inlay::text {
namespace {

std::string ErrorText(int code) {
  char text[256];
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(text),
                          sizeof(text));
  return text;
}

// Of one escape, such as \s. PCRE2's own \s has U+180E, and its \w has no
// marks.
absl::StatusOr<std::string> TranslateEscape(char letter, bool in_class) {
  constexpr char kWord[] = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";
  if (letter == 's') return R"(\p{White_Space})";
  if (letter == 'S') return R"(\P{White_Space})";
  if (letter == 'w') return in_class ? kWord : absl::StrCat("[", kWord, "]");
  if (letter == 'W' && !in_class) return absl::StrCat("[^", kWord, "]");
  const std::string escape = {'\\', letter};
  // The letters that mean the same to both.
  if (absl::ascii_isalpha(letter) && !absl::StrContains("dDfnrtpPxAz", letter))
    return Unsupported(escape, " is not supported");
  return escape;
}

absl::StatusOr<std::string> Translate(absl::string_view pattern) {
  std::string result;
  int classes = 0;  // That are open. An inner one is a union, and is flattened.
  bool in_count = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const absl::string_view rest = pattern.substr(i);
    const auto at = [&](absl::string_view text) {
      return absl::StartsWith(rest, text);
    };
    if (at("\\") && rest.size() > 1) {
      INLAY_ASSIGN_OR_RETURN(const std::string escape,
                             TranslateEscape(pattern[++i], classes > 0));
      result += escape;
      continue;
    }
    // To PCRE2, "{1,3}+" would be possessive, "{,3}" literal, and "(?m" another
    // option.
    if (classes > 0 ? at("[^") || at("[:") || at("&&")
                    : (in_count && at("}+")) || at("{,") || at("(?m"))
      return Unsupported(Quote(rest.substr(0, 2)), " is not supported");
    if (at("{") || at("}")) {
      in_count = rest.size() > 1 && at("{") && absl::ascii_isdigit(rest[1]) &&
                 !absl::EndsWith(result, "\\x");
    }
    if (at("[") && ++classes > 1) continue;
    if (at("]") && classes > 0 && --classes > 0) continue;
    result += rest[0];
  }
  return result;
}

std::string Escaped(absl::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (absl::ascii_ispunct(c)) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

}  // namespace

absl::StatusOr<Regex> Regex::Compile(absl::string_view pattern) {
  INLAY_ASSIGN_OR_RETURN(const std::string translated, Translate(pattern));
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr) return Invalid(ErrorText(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  Regex regex;
  regex.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return regex;
}

Regex Regex::Read(const JsonValue& pattern) {
  const absl::StatusOr<Regex> regex =
      pattern["String"].exists() ? Compile(Escaped(pattern["String"].String()))
                                 : Compile(pattern["Regex"].String());
  pattern.Fail(regex.status());
  return regex.value_or(Regex());
}

absl::Status Regex::ForEachMatch(absl::string_view text,
                                 OnMatch on_match) const {
  if (code_ == nullptr || text.empty()) return absl::OkStatus();
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(data.get());
  // No match is empty where the one before it ended.
  uint32_t options = PCRE2_NO_UTF_CHECK;
  for (size_t at = 0;; at = match[1], options |= PCRE2_NOTEMPTY_ATSTART) {
    const int result =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                    reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    options, data.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0)
      return Invalid("the tokeniser's pattern fails on it: ",
                     ErrorText(result));
    if (!on_match(match[0], match[1])) break;
  }
  return absl::OkStatus();
}

}  // namespace inlay::text
