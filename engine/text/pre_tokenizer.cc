#include "engine/text/pre_tokenizer.h"

#include <utility>

#include "engine/text/byte_level.h"
#include "engine/text/parts.h"
#include "engine/text/regex.h"

namespace inlay::text {
namespace {

using OnWord = PreTokenizer::OnWord;
using Part = PreTokenizer::Part;

// What becomes of a delimiter.
enum class Behavior : uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous  // Isolated, with the delimiters next to it.
};

Behavior ReadBehavior(const JsonValue& name) {
  constexpr std::pair<absl::string_view, Behavior> kNames[] = {
      {"Removed", Behavior::kRemoved},
      {"Isolated", Behavior::kIsolated},
      {"MergedWithPrevious", Behavior::kMergedWithPrevious},
      {"MergedWithNext", Behavior::kMergedWithNext},
      {"Contiguous", Behavior::kContiguous}};
  for (const auto& [known, behavior] : kNames) {
    if (name.String("Isolated") == known) return behavior;
  }
  name.Expected("a behaviour such as \"Isolated\"");
  return Behavior::kIsolated;
}

// Takes a text's matches in order, and gives its words.
class Cutter {
 public:
  // If `inverts`, the delimiters are what lies between the matches.
  Cutter(Piece text, Behavior behavior, bool inverts, OnWord on_word)
      : text_(text),
        behavior_(behavior),
        inverts_(inverts),
        on_word_(on_word) {}

  // Returns whether to go on.
  bool AddMatch(size_t begin, size_t end) {
    if (begin > end_) Extend(begin, /*is_delimiter=*/inverts_);
    Extend(end, /*is_delimiter=*/!inverts_);
    return status_.ok();
  }

  absl::Status Finish() {
    if (end_ < text_.size()) Extend(text_.size(), /*is_delimiter=*/inverts_);
    EndWord();
    return status_;
  }

 private:
  bool JoinsWord(bool is_delimiter) const {
    switch (behavior_) {
      case Behavior::kMergedWithPrevious:
        return is_delimiter && !was_delimiter_;
      case Behavior::kMergedWithNext:
        return was_delimiter_ && !is_delimiter;
      case Behavior::kContiguous:
        return is_delimiter == was_delimiter_;
      default:
        return false;
    }
  }

  void Extend(size_t end, bool is_delimiter) {
    if (!JoinsWord(is_delimiter)) EndWord();
    end_ = end;
    was_delimiter_ = is_delimiter;
    if (is_delimiter && behavior_ == Behavior::kRemoved) begin_ = end;
  }

  void EndWord() {
    if (begin_ < end_ && status_.ok())
      status_ = on_word_(text_.Slice(begin_, end_));
    begin_ = end_;
  }

  const Piece text_;
  const Behavior behavior_;
  const bool inverts_;
  const OnWord on_word_;
  size_t begin_ = 0;  // Of the word so far.
  size_t end_ = 0;
  bool was_delimiter_ = false;
  absl::Status status_;
};

template <typename Predicate>
Part AtCharacters(Predicate is_delimiter, Behavior behavior) {
  return [=](Piece text, OnWord on_word) {
    Cutter cutter(text, behavior, /*inverts=*/false, on_word);
    for (size_t end = 0; end < text.size();) {
      const size_t begin = end;
      if (is_delimiter(NextCharacter(text.text(), end)) &&
          !cutter.AddMatch(begin, end))
        break;
    }
    return cutter.Finish();
  };
}

Part AtCharacter(char32_t delimiter, Behavior behavior) {
  return AtCharacters([=](char32_t each) { return each == delimiter; },
                      behavior);
}

Part AtMatches(const Regex& pattern, Behavior behavior, bool inverts) {
  return [=](Piece text, OnWord on_word) {
    Cutter cutter(text, behavior, inverts, on_word);
    INLAY_RETURN_IF_ERROR(pattern.ForEachMatch(
        text.text(),
        [&](size_t begin, size_t end) { return cutter.AddMatch(begin, end); }));
    return cutter.Finish();
  };
}

absl::Status AddPrefixSpace(Piece text, OnWord on_word) {
  if (text.text().front() == ' ') return on_word(text);
  AlignedText spaced;
  spaced.Append(' ', text.OriginOf(0, 1));
  spaced.Append(text);
  return on_word(spaced.piece());
}

absl::Status SpellAsBytes(Piece text, OnWord on_word) {
  AlignedText spelt;
  spelt.Reserve(2 * text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    spelt.Append(kByteCharacters[static_cast<unsigned char>(text.text()[i])],
                 text.OriginOf(i, i + 1));
  }
  return on_word(spelt.piece());
}

}  // namespace

PrependScheme ReadPrependScheme(const JsonValue& metaspace) {
  const JsonValue field = metaspace["prepend_scheme"];
  // Older files have only the flag.
  const absl::string_view name = field.String(
      metaspace["add_prefix_space"].Bool(true) ? "always" : "never");
  if (name == "first") return PrependScheme::kFirst;
  if (name == "never") return PrependScheme::kNever;
  if (name != "always") field.Expected("always, first or never");
  return PrependScheme::kAlways;
}

char32_t ReadCharacter(const JsonValue& text) {
  const absl::string_view bytes = text.String();
  size_t end = 0;
  const char32_t character = bytes.empty() ? 0 : NextCharacter(bytes, end);
  if (bytes.empty() || end != bytes.size()) text.Expected("one character");
  return character;
}

PreTokenizer PreTokenizer::Read(const JsonValue& step,
                                const JsonValue& config) {
  // Each that rewrites its words may lengthen them several times over.
  constexpr int kMaxRewriting = 2;
  int rewriting = 0;
  PreTokenizer result;
  const std::vector<JsonValue> parts = PartsOf(step, "pretokenizers");
  for (const JsonValue& part : parts) {
    const absl::string_view type = part["type"].String();
    if (type == "ByteLevel") {
      const bool adds_space = part["add_prefix_space"].Bool();
      result.AddByteLevel(parts.size() == 1
                              ? config["add_prefix_space"].Bool(adds_space)
                              : adds_space,
                          part["use_regex"].Bool(true));
    } else if (type == "Metaspace") {
      result.AddMetaspace(part, config["add_prefix_space"].Bool(true));
    } else {
      result.Add(part);
    }
    if ((type == "ByteLevel" || type == "Metaspace") &&
        ++rewriting > kMaxRewriting)
      part.Fail(Unsupported("a third ByteLevel or Metaspace is not supported"));
  }
  return result;
}

PreTokenizer PreTokenizer::ForBert() {
  PreTokenizer result;
  result.AddBert();
  return result;
}

void PreTokenizer::Add(const JsonValue& part) {
  const absl::string_view type = part["type"].String();
  if (type == "BertPreTokenizer") {
    AddBert();
  } else if (type == "WhitespaceSplit") {
    parts_.push_back(AtCharacters(IsWhitespace, Behavior::kRemoved));
  } else if (type == "Whitespace") {
    parts_.push_back(AtMatches(Regex::Compile(R"(\w+|[^\w\s]+)").value(),
                               Behavior::kRemoved, /*inverts=*/true));
  } else if (type == "Punctuation") {
    parts_.push_back(
        AtCharacters(IsPunctuation, ReadBehavior(part["behavior"])));
  } else if (type == "Digits") {
    parts_.push_back(AtCharacters(IsNumeric, part["individual_digits"].Bool()
                                                 ? Behavior::kIsolated
                                                 : Behavior::kContiguous));
  } else if (type == "CharDelimiterSplit") {
    parts_.push_back(
        AtCharacter(ReadCharacter(part["delimiter"]), Behavior::kRemoved));
  } else if (type == "Split") {
    parts_.push_back(AtMatches(Regex::Read(part["pattern"]),
                               ReadBehavior(part["behavior"]),
                               part["invert"].Bool(false)));
  } else {
    RefusePart(part);
  }
}

void PreTokenizer::AddBert() {
  parts_.push_back(AtCharacters(IsWhitespace, Behavior::kRemoved));
  parts_.push_back(AtCharacters(IsPunctuation, Behavior::kIsolated));
}

void PreTokenizer::AddByteLevel(bool adds_space, bool splits) {
  // GPT-2's: contractions, and runs of one kind with the space before them.
  constexpr char kWords[] =
      R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+))"
      R"(|\s+(?!\S)|\s+)";
  if (adds_space) parts_.emplace_back(AddPrefixSpace);
  if (splits) {
    parts_.push_back(AtMatches(Regex::Compile(kWords).value(),
                               Behavior::kIsolated, /*inverts=*/false));
  }
  parts_.emplace_back(SpellAsBytes);
}

void PreTokenizer::AddMetaspace(const JsonValue& part, bool may_prepend) {
  const char32_t marker = ReadCharacter(part["replacement"]);
  const PrependScheme scheme =
      may_prepend ? ReadPrependScheme(part) : PrependScheme::kNever;
  parts_.emplace_back([=](Piece text, OnWord on_word) {
    AlignedText marked;
    marked.Reserve(2 * text.size());
    bool prepends =
        scheme == PrependScheme::kAlways ||
        (scheme == PrependScheme::kFirst && text.origin().begin == 0);
    text.ForEach([&](char32_t character, Origin origin) {
      if (character == ' ') character = marker;
      if (std::exchange(prepends, false) && character != marker)
        marked.Append(marker, origin);
      marked.Append(character, origin);
    });
    return on_word(marked.piece());
  });
  if (part["split"].Bool(true))
    parts_.push_back(AtCharacter(marker, Behavior::kMergedWithNext));
}

absl::Status PreTokenizer::SplitFrom(size_t part, Piece text,
                                     OnWord on_word) const {
  if (text.empty()) return absl::OkStatus();
  if (part == parts_.size()) return on_word(text);
  return parts_[part](
      text, [&](Piece word) { return SplitFrom(part + 1, word, on_word); });
}

}  // namespace inlay::text
