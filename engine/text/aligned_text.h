// Text that remembers where each of its bytes came from, so that a token can
// tell its place in the text as it was given.
#ifndef ENGINE_TEXT_ALIGNED_TEXT_H_
#define ENGINE_TEXT_ALIGNED_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "engine/text/unicode.h"

namespace inlay::text {

// Bytes of the original text, from `begin` up to `end`.
struct Origin {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// A part of an AlignedText, which must outlive it. It is valid UTF-8.
class Piece {
 public:
  Piece(absl::string_view text, const Origin* origins)
      : text_(text), origins_(origins) {}

  absl::string_view text() const { return text_; }
  size_t size() const { return text_.size(); }
  bool empty() const { return text_.empty(); }

  // Both ends are between characters.
  Piece Slice(size_t begin, size_t end) const {
    return {text_.substr(begin, end - begin), origins_ + begin};
  }

  // Of some bytes: at least one.
  Origin OriginOf(size_t begin, size_t end) const {
    return {origins_[begin].begin, origins_[end - 1].end};
  }
  Origin origin() const { return OriginOf(0, size()); }

  // Calls `visit(character, origin)` for each.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (size_t at = 0; at < size();) {
      const Origin origin = origins_[at];
      visit(NextCharacter(text_, at), origin);
    }
  }

 private:
  friend class AlignedText;

  absl::string_view text_;
  const Origin* origins_;
};

class AlignedText {
 public:
  AlignedText() = default;

  // Each character is its own origin. `text` is valid UTF-8, under 4 GiB.
  explicit AlignedText(absl::string_view text) : text_(text) {
    origins_.reserve(text.size());
    for (size_t end = 0; end < text.size();) {
      const auto begin = static_cast<uint32_t>(end);
      NextCharacter(text, end);
      while (origins_.size() < end)
        origins_.push_back({begin, static_cast<uint32_t>(end)});
    }
  }

  Piece piece() const { return {text_, origins_.data()}; }

  void Reserve(size_t bytes) {
    text_.reserve(bytes);
    origins_.reserve(bytes);
  }

  void Append(char32_t character, Origin origin) {
    AppendCharacter(character, text_);
    while (origins_.size() < text_.size()) origins_.push_back(origin);
  }
  void Append(absl::string_view text, Origin origin) {
    text_.append(text.data(), text.size());
    origins_.resize(text_.size(), origin);
  }
  void Append(Piece piece) {
    text_.append(piece.text_.data(), piece.size());
    origins_.insert(origins_.end(), piece.origins_,
                    piece.origins_ + piece.size());
  }

 private:
  std::string text_;
  std::vector<Origin> origins_;  // One for each byte.
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_ALIGNED_TEXT_H_
