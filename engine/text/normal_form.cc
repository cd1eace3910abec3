#include "engine/text/normal_form.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace inlay::text {
namespace {

// Takes decomposed characters, and writes them in order, composed or not.
class Orderer {
 public:
  Orderer(bool composes, AlignedText& result)
      : composes_(composes), result_(result) {}

  void Add(char32_t code, Origin origin) {
    const Character next = {
        code, code < kFirstNonAscii ? 0 : CombiningClass(code), origin};
    if (next.combining_class == 0) {
      Settle();
      // Two starters compose only if they are adjacent, as Hangul's do.
      if (held_.size() == 1 && JoinsStarter(next)) return;
      Write();
    }
    held_.push_back(next);
  }

  void Finish() {
    Settle();
    Write();
  }

 private:
  struct Character {
    char32_t code;
    int combining_class;  // A *starter* has 0.
    Origin origin;
  };

  bool JoinsStarter(const Character& next) {
    Character& starter = held_.front();
    if (!composes_ || starter.combining_class != 0) return false;
    const std::optional<char32_t> composed = Compose(starter.code, next.code);
    if (!composed) return false;
    starter.code = *composed;
    starter.origin.end = std::max(starter.origin.end, next.origin.end);
    return true;
  }

  // Orders the marks, and composes those that no earlier one blocks. The
  // origins stay in their order, so that a token's end is after its start.
  void Settle() {
    if (held_.size() < 2) return;
    std::vector<Character> sorted = held_;
    std::ranges::stable_sort(sorted, {}, &Character::combining_class);
    for (size_t i = 0; i < sorted.size(); ++i)
      sorted[i].origin = held_[i].origin;
    held_ = {sorted.front()};
    for (const Character& mark : absl::MakeSpan(sorted).subspan(1)) {
      const bool blocked = held_.back().combining_class == mark.combining_class;
      if (blocked || !JoinsStarter(mark)) held_.push_back(mark);
    }
  }

  void Write() {
    for (const Character& each : held_) result_.Append(each.code, each.origin);
    held_.clear();
  }

  const bool composes_;
  AlignedText& result_;
  std::vector<Character> held_;  // The last starter, and the marks after it.
};

}  // namespace

AlignedText ToNormalForm(Piece text, NormalForm form) {
  AlignedText result;
  result.Reserve(text.size());
  Orderer orderer(form.composed, result);
  text.ForEach([&](char32_t character, Origin origin) {
    if (character < kFirstNonAscii) return orderer.Add(character, origin);
    for (const char32_t part : Decompose(character, form.compatibility))
      orderer.Add(part, origin);
  });
  orderer.Finish();
  return result;
}

}  // namespace inlay::text
