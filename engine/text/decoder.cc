#include "engine/text/decoder.h"

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/text/byte_level.h"
#include "engine/text/parts.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/regex.h"

namespace inlay::text {
namespace {

using Tokens = Decoder::Tokens;

std::string AsString(char32_t character) {
  std::string text;
  AppendCharacter(character, text);
  return text;
}

size_t TotalSize(const Tokens& tokens) {
  size_t bytes = 0;
  for (const std::string& token : tokens) bytes += token.size();
  return bytes;
}

Tokens JoinWordPieces(Tokens tokens, absl::string_view prefix, bool cleans) {
  // The tokenizers package's, in its order.
  constexpr std::pair<absl::string_view, absl::string_view> kCleanups[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (size_t i = 0; i < tokens.size(); ++i) {
    std::string& token = tokens[i];
    if (i > 0) {
      token = absl::StartsWith(token, prefix) ? token.substr(prefix.size())
                                              : " " + token;
    }
    if (!cleans) continue;
    for (const auto& cleanup : kCleanups)
      absl::StrReplaceAll({cleanup}, &token);
  }
  return tokens;
}

// A token that is not wholly of the alphabet, such as an added one, stays.
std::string BytesOfToken(const std::string& token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const std::optional<char> byte = ByteOfCharacter(NextCharacter(token, at));
    if (!byte) return token;
    bytes += *byte;
  }
  return bytes;
}

Tokens JoinByteLevel(const Tokens& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += BytesOfToken(token);
  return {ValidUtf8(bytes)};
}

std::optional<std::string> FallbackByte(absl::string_view token) {
  if (absl::ConsumePrefix(&token, "<0x") && absl::ConsumeSuffix(&token, ">") &&
      token.size() == 2 && std::ranges::all_of(token, absl::ascii_isxdigit))
    return absl::HexStringToBytes(token);
  return std::nullopt;
}

// Reads each run of tokens such as "<0xE2>" as UTF-8.
Tokens JoinFallbackBytes(Tokens tokens) {
  Tokens result;
  std::string bytes;
  const auto end_run = [&] {
    if (FindInvalidUtf8(bytes)) {
      result.insert(result.end(), bytes.size(),
                    AsString(kReplacementCharacter));
    } else if (!bytes.empty()) {
      result.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : tokens) {
    if (const std::optional<std::string> byte = FallbackByte(token)) {
      bytes += *byte;
    } else {
      end_run();
      result.push_back(std::move(token));
    }
  }
  end_run();
  return result;
}

Tokens RestoreSpaces(Tokens tokens, const std::string& marker, bool prepended) {
  for (size_t i = 0; i < tokens.size(); ++i)
    absl::StrReplaceAll({{marker, i == 0 && prepended ? "" : " "}}, &tokens[i]);
  return tokens;
}

Tokens EndWords(Tokens tokens, const std::string& suffix) {
  for (size_t i = 0; i < tokens.size(); ++i)
    absl::StrReplaceAll({{suffix, i + 1 < tokens.size() ? " " : ""}},
                        &tokens[i]);
  return tokens;
}

Tokens StripEach(Tokens tokens, const std::string& content, int64_t start,
                 int64_t stop) {
  for (std::string& token : tokens) {
    absl::string_view rest = token;
    for (int64_t i = 0; i < start && absl::ConsumePrefix(&rest, content);) ++i;
    for (int64_t i = 0; i < stop && absl::ConsumeSuffix(&rest, content);) ++i;
    token = std::string(rest);
  }
  return tokens;
}

absl::StatusOr<Tokens> ReplaceInEach(Tokens tokens, const Regex& pattern,
                                     const std::string& content) {
  for (std::string& token : tokens) {
    std::string result;
    size_t done = 0;
    INLAY_RETURN_IF_ERROR(
        pattern.ForEachMatch(token, [&](size_t begin, size_t end) {
          result.append(token, done, begin - done).append(content);
          done = end;
          return true;
        }));
    token = result.append(token, done);
  }
  return tokens;
}

}  // namespace

std::string RawBytesOf(const std::string& token) {
  return FallbackByte(token).value_or(BytesOfToken(token));
}

Decoder Decoder::Read(const JsonValue& step) {
  Decoder decoder;
  if (!step.exists()) {
    decoder.parts_.emplace_back([](const Tokens& tokens) {
      return Tokens{absl::StrJoin(tokens, " ")};
    });
  }
  for (const JsonValue& part : PartsOf(step, "decoders")) decoder.Add(part);
  return decoder;
}

Decoder Decoder::ForBert() {
  Decoder decoder;
  decoder.parts_.emplace_back([](Tokens tokens) {
    return JoinWordPieces(std::move(tokens), "##", /*cleans=*/true);
  });
  return decoder;
}

void Decoder::Add(const JsonValue& part) {
  const absl::string_view type = part["type"].String();
  if (type == "WordPiece") {
    parts_.emplace_back([prefix = InsertedText(part["prefix"]),
                         cleans = part["cleanup"].Bool()](Tokens tokens) {
      return JoinWordPieces(std::move(tokens), prefix, cleans);
    });
  } else if (type == "ByteLevel") {
    parts_.emplace_back(JoinByteLevel);
  } else if (type == "ByteFallback") {
    parts_.emplace_back(JoinFallbackBytes);
  } else if (type == "Fuse") {
    parts_.emplace_back(
        [](const Tokens& tokens) { return Tokens{absl::StrJoin(tokens, "")}; });
  } else if (type == "Metaspace") {
    parts_.emplace_back([marker = AsString(ReadCharacter(part["replacement"])),
                         scheme = ReadPrependScheme(part)](Tokens tokens) {
      return RestoreSpaces(std::move(tokens), marker,
                           scheme != PrependScheme::kNever);
    });
  } else if (type == "BPEDecoder") {
    parts_.emplace_back([suffix = InsertedText(part["suffix"])](Tokens tokens) {
      return EndWords(std::move(tokens), suffix);
    });
  } else if (type == "Strip") {
    parts_.emplace_back([content = AsString(ReadCharacter(part["content"])),
                         start = part["start"].Int(0, INT64_MAX),
                         stop = part["stop"].Int(0, INT64_MAX)](Tokens tokens) {
      return StripEach(std::move(tokens), content, start, stop);
    });
  } else if (type == "Replace") {
    parts_.emplace_back(
        [pattern = Regex::Read(part["pattern"]),
         content = InsertedText(part["content"])](Tokens tokens) {
          return ReplaceInEach(std::move(tokens), pattern, content);
        });
  } else {
    RefusePart(part);
  }
}

absl::StatusOr<std::string> Decoder::Decode(Tokens tokens) const {
  const size_t before = TotalSize(tokens);
  for (const auto& part : parts_) {
    INLAY_ASSIGN_OR_RETURN(tokens, part(std::move(tokens)));
    INLAY_RETURN_IF_ERROR(CheckGrowth(before, TotalSize(tokens)));
  }
  return absl::StrJoin(tokens, "");
}

}  // namespace inlay::text
