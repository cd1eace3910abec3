// GPT-2's alphabet, which has a printable character for each byte, so that a
// small vocabulary can spell any text.
#ifndef ENGINE_TEXT_BYTE_LEVEL_H_
#define ENGINE_TEXT_BYTE_LEVEL_H_

#include <algorithm>
#include <array>
#include <optional>

namespace inlay::text {

// Latin-1's visible characters stand for themselves. The other bytes, in order,
// get those from U+0100.
inline constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool visible =
        (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

inline std::optional<char> ByteOfCharacter(char32_t character) {
  const auto* found = std::ranges::find(kByteCharacters, character);
  if (found == kByteCharacters.end()) return std::nullopt;
  return static_cast<char>(found - kByteCharacters.begin());
}

}  // namespace inlay::text

#endif  // ENGINE_TEXT_BYTE_LEVEL_H_
