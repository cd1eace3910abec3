#include "engine/text/normalizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/text/character_map.h"
#include "engine/text/normal_form.h"
#include "engine/text/parts.h"
#include "engine/text/regex.h"

namespace inlay::text {
namespace {

// Makes a part from what it does with each character.
template <void (*kRewrite)(char32_t, Origin, AlignedText&)>
AlignedText ByCharacter(Piece text) {
  AlignedText result;
  result.Reserve(text.size());
  text.ForEach([&](char32_t character, Origin origin) {
    kRewrite(character, origin, result);
  });
  return result;
}

template <bool (*kIsDropped)(char32_t)>
void Drop(char32_t character, Origin origin, AlignedText& result) {
  if (!kIsDropped(character)) result.Append(character, origin);
}

void Lower(char32_t character, Origin origin, AlignedText& result) {
  if (character < kFirstNonAscii)
    return result.Append(absl::ascii_tolower(character), origin);
  for (const char32_t lower : Lowercase(character))
    result.Append(lower, origin);
}

void CleanForBert(char32_t character, Origin origin, AlignedText& result) {
  const bool is_layout =
      character == '\t' || character == '\n' || character == '\r';
  if (character == kReplacementCharacter ||
      (IsControl(character) && !is_layout))
    return;
  result.Append(IsWhitespace(character) ? ' ' : character, origin);
}

void SpaceOutChinese(char32_t character, Origin origin, AlignedText& result) {
  // Unicode's blocks of ideographs, as the tokenizers package has them: its
  // extension E starts at 2B920, and not at 2B820.
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
      {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
      {0x2F800, 0x2FA1F}};
  const bool is_chinese =
      character >= kBlocks[0].first &&
      std::ranges::any_of(kBlocks, [&](const auto& block) {
        return character >= block.first && character <= block.second;
      });
  if (is_chinese) result.Append(' ', origin);
  result.Append(character, origin);
  if (is_chinese) result.Append(' ', origin);
}

// SentencePiece's rules for machine translation.
void CleanForNmt(char32_t character, Origin origin, AlignedText& result) {
  constexpr std::u32string_view kSpaces =
      U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF"
      U"\uFFFD";
  constexpr std::u32string_view kLateControls = U"\x7F\x8F\x9F";
  if (kSpaces.find(character) != std::u32string_view::npos) {
    result.Append(' ', origin);
  } else if ((character == 0 || character >= ' ') &&
             kLateControls.find(character) == std::u32string_view::npos) {
    result.Append(character, origin);
  }
}

AlignedText Stripped(Piece text, bool left, bool right) {
  const size_t end = right ? EndOfNonSpace(text.text()) : text.size();
  const size_t begin = left ? std::min(EndOfSpace(text.text()), end) : 0;
  AlignedText result;
  result.Append(text.Slice(begin, end));
  return result;
}

AlignedText Prepended(Piece text, absl::string_view prefix) {
  AlignedText result;
  if (!text.empty()) result.Append(prefix, text.OriginOf(0, 1));
  result.Append(text);
  return result;
}

absl::StatusOr<AlignedText> Replaced(Piece text, const Regex& pattern,
                                     absl::string_view content) {
  AlignedText result;
  size_t done = 0;
  INLAY_RETURN_IF_ERROR(
      pattern.ForEachMatch(text.text(), [&](size_t begin, size_t end) {
        result.Append(text.Slice(done, begin));
        const size_t last = std::max<size_t>(end, 1) - 1;
        result.Append(content, text.OriginOf(last, last + 1));
        done = end;
        return true;
      }));
  result.Append(text.Slice(done, text.size()));
  return result;
}

}  // namespace

Normalizer Normalizer::Read(const JsonValue& step, const JsonValue& config) {
  Normalizer normalizer;
  for (const JsonValue& part : PartsOf(step, "normalizers"))
    normalizer.Add(part, config);
  return normalizer;
}

Normalizer Normalizer::ForBert(const JsonValue& config) {
  Normalizer normalizer;
  normalizer.AddBert(JsonDocument().root(), config);
  return normalizer;
}

void Normalizer::LowercaseFirst() {
  parts_.insert(parts_.begin(), ByCharacter<Lower>);
}

void Normalizer::AddBert(const JsonValue& part, const JsonValue& config) {
  const bool lowers =
      config["do_lower_case"].Bool(part["lowercase"].Bool(true));
  if (part["clean_text"].Bool(true))
    parts_.emplace_back(ByCharacter<CleanForBert>);
  if (config["tokenize_chinese_chars"].Bool(
          part["handle_chinese_chars"].Bool(true)))
    parts_.emplace_back(ByCharacter<SpaceOutChinese>);
  if (config["strip_accents"].Bool(part["strip_accents"].Bool(lowers))) {
    parts_.emplace_back([](Piece text) { return ToNormalForm(text, {}); });
    parts_.emplace_back(ByCharacter<Drop<IsNonspacingMark>>);
  }
  if (lowers) parts_.emplace_back(ByCharacter<Lower>);
}

void Normalizer::Add(const JsonValue& part, const JsonValue& config) {
  const absl::string_view type = part["type"].String();
  if (type == "BertNormalizer") {
    AddBert(part, config);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" ||
             type == "NFKD") {
    const NormalForm form = {.compatibility = absl::StrContains(type, 'K'),
                             .composed = absl::StrContains(type, 'C')};
    parts_.emplace_back([=](Piece text) { return ToNormalForm(text, form); });
  } else if (type == "Lowercase") {
    parts_.emplace_back(ByCharacter<Lower>);
  } else if (type == "StripAccents") {
    parts_.emplace_back(ByCharacter<Drop<IsMark>>);
  } else if (type == "Nmt") {
    parts_.emplace_back(ByCharacter<CleanForNmt>);
  } else if (type == "Strip") {
    parts_.emplace_back([left = part["strip_left"].Bool(),
                         right = part["strip_right"].Bool()](Piece text) {
      return Stripped(text, left, right);
    });
  } else if (type == "Prepend") {
    parts_.emplace_back([prefix = InsertedText(part["prepend"])](Piece text) {
      return Prepended(text, prefix);
    });
  } else if (type == "Replace") {
    parts_.emplace_back([pattern = Regex::Read(part["pattern"]),
                         content = InsertedText(part["content"])](Piece text) {
      return Replaced(text, pattern, content);
    });
  } else if (type == "Precompiled") {
    const JsonValue base64 = part["precompiled_charsmap"];
    auto map = CharacterMap::FromBase64(base64.String(""));
    if (!map.ok()) return base64.Fail(map.status());
    parts_.emplace_back(
        [map = *std::move(map)](Piece text) { return map.Apply(text); });
  } else {
    RefusePart(part);
  }
}

absl::StatusOr<AlignedText> Normalizer::Apply(Piece text) const {
  AlignedText result;
  result.Append(text);
  for (const auto& part : parts_) {
    INLAY_ASSIGN_OR_RETURN(result, part(result.piece()));
    INLAY_RETURN_IF_ERROR(CheckGrowth(text.size(), result.piece().size()));
  }
  return result;
}

}  // namespace inlay::text
