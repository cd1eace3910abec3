// Characters, as the tokenizers package classifies them.
//
// Models were trained on what that package gives, and it takes its categories
// from Unicode 8 and its normal forms from Unicode 9. So to these functions, a
// later mark or punctuation sign is an ordinary character.
#ifndef ENGINE_TEXT_UNICODE_H_
#define ENGINE_TEXT_UNICODE_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"

namespace inlay::text {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;
inline constexpr char kReplacementUtf8[] = "\xEF\xBF\xBD";
inline constexpr char32_t kFirstNonAscii = 0x80;

// The offset of the first byte that is not UTF-8, if there is one.
std::optional<size_t> FindInvalidUtf8(absl::string_view text);

char32_t NextNonAscii(absl::string_view text, size_t& at);
void AppendNonAscii(char32_t character, std::string& text);

// Reads the one at `at` in valid UTF-8, and moves past it.
inline char32_t NextCharacter(absl::string_view text, size_t& at) {
  const auto byte = static_cast<unsigned char>(text[at]);
  if (byte >= kFirstNonAscii) return NextNonAscii(text, at);
  ++at;
  return byte;
}

// Reads the one that ends at `at`, and moves to its start.
char32_t PreviousCharacter(absl::string_view text, size_t& at);

inline void AppendCharacter(char32_t character, std::string& text) {
  if (character >= kFirstNonAscii) return AppendNonAscii(character, text);
  text.push_back(static_cast<char>(character));
}

bool IsWhitespace(char32_t character);
bool IsControl(char32_t character);      // Or a format, or of private use.
bool IsPunctuation(char32_t character);  // Or one of ASCII's symbols.
bool IsNumeric(char32_t character);
bool IsMark(char32_t character);
bool IsNonspacingMark(char32_t character);

// The size of `text` without the whitespace at its end.
size_t EndOfNonSpace(absl::string_view text);
// The size of the whitespace at its start.
size_t EndOfSpace(absl::string_view text);

using Characters = absl::InlinedVector<char32_t, 4>;

// Whatever its neighbours: there is no final sigma.
Characters Lowercase(char32_t character);

// The parts of Unicode's normalisation algorithm, UAX #15.
Characters Decompose(char32_t character, bool compatibility);
int CombiningClass(char32_t character);
std::optional<char32_t> Compose(char32_t first, char32_t second);

// Where the grapheme, or character as a reader sees it, that starts `at` ends.
size_t EndOfGrapheme(absl::string_view text, size_t at);

}  // namespace inlay::text

#endif  // ENGINE_TEXT_UNICODE_H_
