#include "engine/text/character_map.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"

namespace inlay::text {
namespace {

// The fields of a unit. One with the top bit holds a value, and matches no
// byte.
constexpr uint32_t kIsValue = 1U << 31;
uint32_t LabelOf(uint32_t unit) { return unit & (kIsValue | 0xFF); }
bool EndsKey(uint32_t unit) { return (unit >> 8 & 1) != 0; }
uint32_t OffsetOf(uint32_t unit) { return unit >> 10 << (unit >> 9 & 1) * 8; }

// NFKC's longest replacement has 33.
constexpr size_t kMaxReplacementBytes = 64;

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::FromBase64(
    absl::string_view base64) {
  std::string bytes;
  if (!absl::Base64Unescape(base64, &bytes)) return Invalid("it is not base64");
  CharacterMap map;
  if (bytes.empty()) return map;
  absl::string_view rest = bytes;
  const std::optional<absl::string_view> trie = TakeString(rest);
  if (!trie || trie->size() < sizeof(uint32_t) || FindInvalidUtf8(rest))
    return Invalid("it is damaged");
  for (const absl::string_view replacement : absl::StrSplit(rest, '\0')) {
    if (replacement.size() > kMaxReplacementBytes)
      return Invalid("a replacement has over ", kMaxReplacementBytes, " bytes");
  }
  map.units_.resize(trie->size() / sizeof(uint32_t));
  std::memcpy(map.units_.data(), trie->data(),
              map.units_.size() * sizeof(uint32_t));
  map.replacements_ = std::string(rest);
  return map;
}

// That of the shortest key that `text` starts with, as in the tokenizers
// package. SentencePiece itself takes the longest.
std::optional<absl::string_view> CharacterMap::Replacement(
    absl::string_view text) const {
  const auto unit_at = [&](uint32_t place) {
    return place < units_.size() ? units_[place] : kIsValue;
  };
  uint32_t place = OffsetOf(unit_at(0));
  for (const unsigned char byte : text) {
    const uint32_t unit = unit_at(place ^= byte);
    if (byte == 0 || LabelOf(unit) != byte) break;
    place ^= OffsetOf(unit);
    if (!EndsKey(unit)) continue;
    const size_t start = unit_at(place) & ~kIsValue;
    if (start >= replacements_.size()) break;
    const absl::string_view replacement = replacements_.c_str() + start;
    if (FindInvalidUtf8(replacement)) break;
    return replacement;
  }
  return std::nullopt;
}

AlignedText CharacterMap::Apply(Piece text) const {
  // The tokenizers package looks up a longer grapheme only by its characters.
  constexpr size_t kMaxGraphemeBytes = 5;
  AlignedText result;
  result.Reserve(text.size());
  const auto replace = [&](Piece part) {
    const std::optional<absl::string_view> found = Replacement(part.text());
    if (found) result.Append(*found, part.origin());
    return found.has_value();
  };
  for (size_t at = 0; at < text.size();) {
    const size_t end = EndOfGrapheme(text.text(), at);
    if (end - at <= kMaxGraphemeBytes && replace(text.Slice(at, end))) at = end;
    while (at < end) {
      const size_t begin = at;
      const char32_t character = NextCharacter(text.text(), at);
      if (!replace(text.Slice(begin, at)))
        result.Append(character, text.OriginOf(begin, at));
    }
  }
  return result;
}

}  // namespace inlay::text
