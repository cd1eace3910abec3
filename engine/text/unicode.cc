#include "engine/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/types/span.h"

namespace inlay::text {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

// These two follow from Unicode 15's DerivedAge.txt. Their ranges also span
// characters of other kinds.
// clang-format off
// Nonspacing marks, formats and punctuation that came after Unicode 8.
constexpr Range kAfterUnicode8[] = {
    {0x061D, 0x061D}, {0x07FD, 0x07FD}, {0x0890, 0x08E2}, {0x09FD, 0x09FE},
    {0x0A76, 0x0A76}, {0x0AFA, 0x0AFF}, {0x0B55, 0x0B55}, {0x0C04, 0x0C3C},
    {0x0C77, 0x0C77}, {0x0C84, 0x0C84}, {0x0D00, 0x0D00}, {0x0D3B, 0x0D3C},
    {0x0D81, 0x0D81}, {0x0EBA, 0x0EBA}, {0x0ECE, 0x0ECE}, {0x180F, 0x180F},
    {0x1ABF, 0x1ACE}, {0x1B7D, 0x1B7E}, {0x1DF6, 0x1DFB}, {0x2E43, 0x2E5D},
    {0xA82C, 0xA82C}, {0xA8C5, 0xA8C5}, {0xA8FF, 0xA8FF}, {0x10D24, 0x10F89},
    {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF},
    {0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x11438, 0x1145E},
    {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF},
    {0x12FF1, 0x13455}, {0x16E97, 0x16F4F}, {0x16FE2, 0x16FE4},
    {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E95F}};
// Marks, and characters that decompose, that came after Unicode 9.
constexpr Range kAfterUnicode9[] = {
    {0x07FD, 0x07FD}, {0x0898, 0x08D3}, {0x09FE, 0x09FE}, {0x0AFA, 0x0AFF},
    {0x0B55, 0x0B55}, {0x0C04, 0x0C3C}, {0x0CF3, 0x0D00}, {0x0D3B, 0x0D3C},
    {0x0D81, 0x0D81}, {0x0EBA, 0x0EBA}, {0x0ECE, 0x0ECE}, {0x1715, 0x1715},
    {0x180F, 0x180F}, {0x1ABF, 0x1ACE}, {0x1CF7, 0x1CF7}, {0x1DF6, 0x1DFA},
    {0x32FF, 0x32FF}, {0xA7F2, 0xA7F4}, {0xA82C, 0xA82C}, {0xA8FF, 0xA8FF},
    {0xAB69, 0xAB69}, {0x10781, 0x107BA}, {0x10D24, 0x10F85},
    {0x11070, 0x11074}, {0x110C2, 0x110C2}, {0x11145, 0x11146},
    {0x111CE, 0x111CF}, {0x11241, 0x11241}, {0x1133B, 0x1133B},
    {0x1145E, 0x1145E}, {0x1182C, 0x11A99}, {0x11D31, 0x13455},
    {0x16F4F, 0x16F4F}, {0x16F7F, 0x16F87}, {0x16FE4, 0x16FF1},
    {0x1CF00, 0x1CF46}, {0x1E030, 0x1E4EF}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9}};
// clang-format on

bool IsIn(absl::Span<const Range> ranges, char32_t character) {
  const auto* found =
      std::ranges::lower_bound(ranges, character, {}, &Range::last);
  return found != ranges.end() && found->first <= character;
}

utf8proc_int32_t Code(char32_t character) {
  return static_cast<utf8proc_int32_t>(character);
}

// It is right for nonspacing marks, controls, formats and punctuation.
utf8proc_category_t CategoryInUnicode8(char32_t character) {
  switch (character) {  // Those that have changed since.
    case 0x166D:
    case 0x111C9:
      return UTF8PROC_CATEGORY_PO;
    case 0x1734:
      return UTF8PROC_CATEGORY_MN;
    case 0x1885:
    case 0x1886:
      return UTF8PROC_CATEGORY_LO;
    case 0xA9BD:
      return UTF8PROC_CATEGORY_MC;
    default:
      return IsIn(kAfterUnicode8, character)
                 ? UTF8PROC_CATEGORY_CN
                 : utf8proc_category(Code(character));
  }
}

// Returns its size, or a negative number.
utf8proc_ssize_t Read(absl::string_view text, size_t at,
                      utf8proc_int32_t& character) {
  return utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
      static_cast<utf8proc_ssize_t>(text.size() - at), &character);
}

}  // namespace

std::optional<size_t> FindInvalidUtf8(absl::string_view text) {
  utf8proc_int32_t character = 0;
  for (size_t at = 0; at < text.size();) {
    const utf8proc_ssize_t size =
        absl::ascii_isascii(text[at]) ? 1 : Read(text, at, character);
    if (size < 0) return at;
    at += size;
  }
  return std::nullopt;
}

char32_t NextNonAscii(absl::string_view text, size_t& at) {
  utf8proc_int32_t character = 0;
  at += Read(text, at, character);
  return character;
}

char32_t PreviousCharacter(absl::string_view text, size_t& at) {
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  do --at;
  while (continues(text[at]));
  size_t end = at;
  return NextCharacter(text, end);
}

void AppendNonAscii(char32_t character, std::string& text) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes),
              utf8proc_encode_char(Code(character), bytes));
}

bool IsWhitespace(char32_t character) {
  constexpr char32_t kNextLine = 0x85;
  if (character < kFirstNonAscii) return absl::ascii_isspace(character);
  const utf8proc_category_t category = utf8proc_category(Code(character));
  return character == kNextLine ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool IsControl(char32_t character) {
  if (character < kFirstNonAscii) return absl::ascii_iscntrl(character);
  return CategoryInUnicode8(character) >= UTF8PROC_CATEGORY_CC;
}

bool IsPunctuation(char32_t character) {
  if (character < kFirstNonAscii) return absl::ascii_ispunct(character);
  const utf8proc_category_t category = CategoryInUnicode8(character);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool IsNumeric(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(Code(character));
  return category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO;
}

bool IsMark(char32_t character) {
  // Those that have changed since Unicode 9.
  if (character == 0x1CF2 || character == 0x1CF3) return true;
  if (character == 0x111C9) return false;
  const utf8proc_category_t category = utf8proc_category(Code(character));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME &&
         !IsIn(kAfterUnicode9, character);
}

bool IsNonspacingMark(char32_t character) {
  return character >= kFirstNonAscii &&
         CategoryInUnicode8(character) == UTF8PROC_CATEGORY_MN;
}

size_t EndOfNonSpace(absl::string_view text) {
  size_t end = text.size();
  for (size_t at = end; at > 0 && IsWhitespace(PreviousCharacter(text, at));)
    end = at;
  return end;
}

size_t EndOfSpace(absl::string_view text) {
  size_t end = 0;
  for (size_t at = 0;
       at < text.size() && IsWhitespace(NextCharacter(text, at));)
    end = at;
  return end;
}

Characters Lowercase(char32_t character) {
  // Of SpecialCasing.txt's lines for lower case, only this has no condition.
  if (character == U'İ') return {U'i', U'\u0307'};
  return {static_cast<char32_t>(utf8proc_tolower(Code(character)))};
}

Characters Decompose(char32_t character, bool compatibility) {
  if (IsIn(kAfterUnicode9, character)) return {character};
  utf8proc_int32_t parts[18];  // UAX #15 promises no more.
  const utf8proc_ssize_t count = utf8proc_decompose_char(
      Code(character), parts, std::ssize(parts),
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE |
                                     (compatibility ? UTF8PROC_COMPAT : 0)),
      nullptr);
  return {parts, parts + count};
}

int CombiningClass(char32_t character) {
  const int found = utf8proc_get_property(Code(character))->combining_class;
  return found != 0 && IsIn(kAfterUnicode9, character) ? 0 : found;
}

std::optional<char32_t> Compose(char32_t first, char32_t second) {
  // utf8proc 2.8 takes this vowel for a final consonant, and drops it.
  constexpr char32_t kBeforeHangulFinals = 0x11A7;
  if (second < kFirstNonAscii || second == kBeforeHangulFinals)
    return std::nullopt;
  utf8proc_int32_t pair[] = {Code(first), Code(second)};
  if (utf8proc_normalize_utf32(pair, 2,
                               static_cast<utf8proc_option_t>(
                                   UTF8PROC_COMPOSE | UTF8PROC_STABLE)) != 1 ||
      IsIn(kAfterUnicode9, pair[0]))
    return std::nullopt;
  return pair[0];
}

size_t EndOfGrapheme(absl::string_view text, size_t at) {
  utf8proc_int32_t state = 0;
  char32_t last = NextCharacter(text, at);
  for (size_t after = at; after < text.size(); at = after) {
    const char32_t next = NextCharacter(text, after);
    if (utf8proc_grapheme_break_stateful(Code(last), Code(next), &state)) break;
    last = next;
  }
  return at;
}

}  // namespace inlay::text
