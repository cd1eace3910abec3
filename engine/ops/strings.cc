// The operators that read characters. They are interpreted between segments, on
// tensors of ids: see tensor/dictionary.h.
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "engine/graph/expansion.h"
#include "engine/graph/type_codes.h"
#include "engine/ops/control.h"
#include "engine/ops/registry.h"
#include "engine/ops/string_pass.h"
#include "engine/tensor/dictionary.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

using Texts = std::vector<absl::string_view>;
using Prepared = absl::StatusOr<std::shared_ptr<const void>>;

// A tensor of the input's shape, whose elements are compute(pass).
template <typename T, typename Compute>
absl::StatusOr<Datum> MapElements(const Interpretation& call, Compute compute) {
  using Wide = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>;
  return StringPass::Continue(
      call,
      [&](StringPass& pass) -> absl::Status {
        const absl::StatusOr<T> value = compute(pass);
        if (value.ok())
          pass.values.push_back(
              std::bit_cast<int64_t>(static_cast<Wide>(*value)));
        return value.status();
      },
      [&](StringPass& pass) -> absl::StatusOr<Datum> {
        INLAY_ASSIGN_OR_RETURN(
            Tensor result,
            call.memory.BorrowTensor(TypeOf<T>(), pass.input().shape()));
        std::ranges::transform(
            pass.values, result.mutable_data<T>(), [](int64_t bits) {
              return static_cast<T>(std::bit_cast<Wide>(bits));
            });
        return result;
      });
}

// Likewise, with compute(text).
template <typename T, typename Compute>
absl::StatusOr<Datum> MapTexts(const Interpretation& call, Compute compute) {
  return MapElements<T>(call, [&](StringPass& pass) -> absl::StatusOr<T> {
    INLAY_ASSIGN_OR_RETURN(const absl::string_view text, pass.Text(call));
    return compute(text);
  });
}

// Calls visit(character, its bytes) for each.
template <typename Visit>
absl::Status ForEachCharacter(absl::string_view text, Visit visit) {
  while (!text.empty()) {
    int32_t character = 0;
    const auto size =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                         std::ssize(text), &character);
    if (size < 0) return Invalid("it is not UTF-8");
    visit(character, text.substr(0, size));
    text.remove_prefix(size);
  }
  return absl::OkStatus();
}

// One character for one, as C's towlower and towupper give.
absl::StatusOr<std::string> WithCase(absl::string_view text, bool upper) {
  constexpr int32_t kSharpS = 0xDF;  // utf8proc alone gives it a capital.
  std::string result;
  INLAY_RETURN_IF_ERROR(
      ForEachCharacter(text, [&](int32_t character, absl::string_view) {
        if (character != kSharpS)
          character =
              upper ? utf8proc_toupper(character) : utf8proc_tolower(character);
        uint8_t bytes[4];
        result.append(bytes, bytes + utf8proc_encode_char(character, bytes));
      }));
  return result;
}

struct Normalization {
  enum Case : uint8_t { kKept, kLower, kUpper };

  int new_case;
  bool ignores_case;
  absl::flat_hash_set<std::string> stop_words;
};

Prepared PrepareNormalization(const Node& node) {
  const auto how = std::make_shared<Normalization>();
  INLAY_ASSIGN_OR_RETURN(how->new_case, ChooseWord(node, "case_change_action",
                                                   {"NONE", "LOWER", "UPPER"}));
  how->ignores_case = node.Get<int64_t>("is_case_sensitive", 0) == 0;
  // Only these languages have their own cases, for the letter i.
  const auto locale = node.Get<std::string>("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az"))
    return Unsupported("the locale ", Quote(locale), " is not supported");
  for (std::string word : node.Get<std::vector<std::string>>("stopwords", {})) {
    if (how->ignores_case) {
      INLAY_ASSIGN_OR_RETURN(word, WithCase(word, /*upper=*/false));
    }
    how->stop_words.insert(std::move(word));
  }
  return how;
}

absl::StatusOr<Datum> NormalizeStrings(const Interpretation& call) {
  const auto& how = *static_cast<const Normalization*>(call.prepared);
  const auto add = [&](StringPass& pass) -> absl::Status {
    INLAY_ASSIGN_OR_RETURN(const absl::string_view text, pass.Text(call));
    INLAY_ASSIGN_OR_RETURN(std::string changed,
                           WithCase(text, /*upper=*/false));
    if (how.stop_words.contains(how.ignores_case ? changed : text))
      return absl::OkStatus();
    if (how.new_case == Normalization::kUpper) {
      INLAY_ASSIGN_OR_RETURN(changed, WithCase(text, /*upper=*/true));
    }
    pass.values.push_back(how.new_case == Normalization::kKept
                              ? call.strings.IdOf(text)
                              : call.strings.Keep(std::move(changed)));
    return absl::OkStatus();
  };
  return StringPass::Continue(
      call, add, [&](StringPass& pass) -> absl::StatusOr<Datum> {
        Shape shape = pass.input().shape();
        if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1))
          return Invalid("expected shape [C] or [1,C], got ",
                         ShapeString(shape));
        if (pass.values.empty() && shape.back() > 0) pass.values.push_back(0);
        shape.back() = std::ssize(pass.values);
        INLAY_ASSIGN_OR_RETURN(
            Tensor result, call.memory.BorrowTensor(DataType::kInt64, shape));
        std::ranges::copy(pass.values, result.mutable_data<int64_t>());
        return result;
      });
}

absl::StatusOr<Datum> PaddedRows(const Interpretation& call,
                                 const StringPass& pass, int64_t padding) {
  const int64_t width = pass.counts.empty() ? 0 : std::ranges::max(pass.counts);
  // Real texts differ in length, and so leave more padding than parts.
  constexpr int64_t kMaxPadded = 8 * Dictionary::kMaxStrings;
  if (width * std::ssize(pass.counts) > kMaxPadded) {
    return Invalid(pass.counts.size(), " strings, each padded to ", width,
                   " parts, are over the limit of ", kMaxPadded,
                   "; send the longest apart");
  }
  Shape shape = pass.input().shape();
  shape.push_back(width);
  INLAY_ASSIGN_OR_RETURN(Tensor result,
                         call.memory.BorrowTensor(DataType::kInt64, shape));
  auto* to = result.mutable_data<int64_t>();
  const int64_t* from = pass.values.data();
  for (const int64_t count : pass.counts) {
    to = std::fill_n(std::copy_n(from, count, to), width - count, padding);
    from += count;
  }
  return result;
}

// Gives each string a row of its parts, which split(text) finds. `padding`
// fills the shorter rows.
template <typename Split>
absl::StatusOr<Datum> SplitEach(const Interpretation& call,
                                absl::string_view padding, Split split) {
  const auto add = [&](StringPass& pass) -> absl::Status {
    INLAY_ASSIGN_OR_RETURN(const absl::string_view text, pass.Text(call));
    const absl::StatusOr<Texts> parts = split(text);
    INLAY_RETURN_IF_ERROR(parts.status());
    for (const absl::string_view part : *parts)
      pass.values.push_back(call.strings.IdOf(part));
    pass.counts.push_back(std::ssize(*parts));
    return absl::OkStatus();
  };
  return StringPass::Continue(call, add, [&](StringPass& pass) {
    return PaddedRows(call, pass, call.strings.IdOf(padding));
  });
}

Texts PartsOf(const Node& node, absl::string_view text) {
  const auto delimiter = node.Get<std::string>("delimiter", "");
  const auto most = node.Get<int64_t>("maxsplit", -1);
  Texts parts;
  if (text.empty()) return parts;
  while (true) {
    if (delimiter.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
      if (text.empty()) break;
    }
    const size_t end = std::ssize(parts) == most
                           ? text.npos
                           : text.find(delimiter.empty() ? " " : delimiter);
    if (end == text.npos) {
      parts.push_back(delimiter.empty()
                          ? text.substr(0, text.find_last_not_of(' ') + 1)
                          : text);
      break;
    }
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  return parts;
}

absl::StatusOr<Datum> SplitStrings(const Interpretation& call) {
  return SplitEach(call, "", [&](absl::string_view text) {
    return PartsOf(call.node, text);
  });
}

absl::StatusOr<Datum> CountParts(const Interpretation& call) {
  return MapTexts<int64_t>(call, [&](absl::string_view text) {
    return std::ssize(PartsOf(call.node, text));
  });
}

absl::Status ExpandStringSplit(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  nodes.AddTo({node.output(0)}, "inlay.SplitStrings", node.inputs,
              node.attributes);
  nodes.AddTo({node.output(1)}, "inlay.CountParts", node.inputs,
              node.attributes);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const RE2>> CompilePattern(
    const std::string& pattern, bool longest) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(longest);
  auto compiled = std::make_shared<const RE2>(pattern, options);
  if (compiled->ok()) return compiled;
  return Invalid("the pattern ", Quote(pattern),
                 " is not RE2's: ", Quote(compiled->error()));
}

Prepared PreparePattern(const Node& node) {
  return CompilePattern(node.Get<std::string>("pattern", ""),
                        /*longest=*/false);
}

absl::StatusOr<Datum> RegexFullMatch(const Interpretation& call) {
  return MapTexts<bool>(call, [&](absl::string_view text) {
    return RE2::FullMatch({text.data(), text.size()},
                          *static_cast<const RE2*>(call.prepared));
  });
}

// With neither patterns nor separators, each character is a token.
struct Tokenization {
  std::shared_ptr<const RE2> token;
  std::vector<std::shared_ptr<const RE2>> separators;
  int64_t fewest_characters;
};

Prepared PrepareTokenization(const Node& node) {
  const auto how = std::make_shared<Tokenization>();
  how->fewest_characters =
      std::max<int64_t>(node.Get<int64_t>("mincharnum", 1), 1);
  const auto separators = node.Get<std::vector<std::string>>("separators", {});
  const auto token = node.Get<std::string>("tokenexp", "");
  if (separators.empty() == token.empty())
    return Invalid("expected either separators or tokenexp");
  // ONNX Runtime takes a dot for every character, new lines included.
  if (!token.empty() && token != ".") {
    INLAY_ASSIGN_OR_RETURN(how->token, CompilePattern(token, /*longest=*/true));
  }
  for (const std::string& separator : separators) {
    if (separator.empty()) continue;
    INLAY_ASSIGN_OR_RETURN(how->separators.emplace_back(),
                           CompilePattern(separator, /*longest=*/true));
  }
  return how;
}

bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

// Appends the pattern's matches in valid UTF-8, or what lies between them.
void AddTokens(const RE2& pattern, bool separates, int64_t fewest,
               absl::string_view text, Texts& tokens) {
  const auto add = [&](absl::string_view token) {
    const bool is_long =
        std::ranges::count_if(token, std::not_fn(ContinuesCharacter)) >= fewest;
    if (is_long) tokens.push_back(token);
    return is_long;
  };
  size_t at = 0;
  re2::StringPiece match;
  while (at < text.size() &&
         pattern.Match({text.data(), text.size()}, at, text.size(),
                       RE2::UNANCHORED, &match, 1)) {
    const size_t begin = match.data() - text.data();
    if (separates) add(text.substr(at, begin - at));
    at = begin + match.size();
    if (separates ? !match.empty() : add(text.substr(begin, match.size())))
      continue;
    for (at = begin + 1; at < text.size() && ContinuesCharacter(text[at]);)
      ++at;
  }
  if (separates && at < text.size()) add(text.substr(at));
}

absl::StatusOr<Datum> Tokenize(const Interpretation& call) {
  const auto& how = *static_cast<const Tokenization*>(call.prepared);
  const bool by_characters = !how.token && how.separators.empty();
  const bool marks = call.node.Get<int64_t>("mark", 0) != 0;
  return SplitEach(
      call, *call.node.Find<std::string>("pad_value"),
      [&](absl::string_view text) -> absl::StatusOr<Texts> {
        Texts tokens;
        INLAY_RETURN_IF_ERROR(
            ForEachCharacter(text, [&](int32_t, absl::string_view bytes) {
              if (by_characters) tokens.push_back(bytes);
            }));
        if (how.token)
          AddTokens(*how.token, /*separates=*/false, how.fewest_characters,
                    text, tokens);
        if (!how.separators.empty()) tokens = {text};
        for (const auto& separator : how.separators) {
          for (const absl::string_view part : std::exchange(tokens, {}))
            AddTokens(*separator, /*separates=*/true, how.fewest_characters,
                      part, tokens);
        }
        if (marks) {  // With ASCII's start and end of text.
          tokens.insert(tokens.begin(), "\x02");
          tokens.emplace_back("\x03");
        }
        return tokens;
      });
}

absl::Status ExpandStringConcat(const Node& node, Graph& graph) {
  Expansion nodes(graph, node);
  const auto broadcast = [&](size_t i) {
    return nodes.Add(
        "Expand", {node.inputs[i], nodes.Add("Shape", {node.inputs[1 - i]})});
  };
  nodes.AddTo(node.outputs, "inlay.JoinStrings", {broadcast(0), broadcast(1)});
  return absl::OkStatus();
}

absl::StatusOr<Datum> JoinStrings(const Interpretation& call) {
  return MapElements<int64_t>(
      call, [&](StringPass& pass) -> absl::StatusOr<int64_t> {
        INLAY_ASSIGN_OR_RETURN(const absl::string_view first, pass.Text(call));
        INLAY_ASSIGN_OR_RETURN(const absl::string_view second,
                               pass.Text(call, 1));
        return call.strings.Keep(absl::StrCat(first, second));
      });
}

template <typename T>
absl::StatusOr<Datum> ParseAs(const Interpretation& call) {
  return MapTexts<T>(call, [](absl::string_view text) -> absl::StatusOr<T> {
    T value = 0;
    if constexpr (std::is_integral_v<T>) {
      if (absl::SimpleAtoi(text, &value)) return value;
      return Invalid("it is not a whole number");
    } else {
      if (absl::SimpleAtod(text, &value)) return value;
      return Invalid("it is not a number");
    }
  });
}

// To the widest type of the kind that "to" names.
absl::StatusOr<Datum> ParseNumbers(const Interpretation& call) {
  INLAY_ASSIGN_OR_RETURN(const DataType type,
                         TypeFromCode(call.node.Get<int64_t>("to", 0)));
  if (type == DataType::kUint64) return ParseAs<uint64_t>(call);
  return IsFloat(type) ? ParseAs<double>(call) : ParseAs<int64_t>(call);
}

// As ONNX Runtime writes them.
std::string RealText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  return absl::StrFormat("%.8g", value);
}

absl::StatusOr<Datum> FormatNumbers(const Interpretation& call) {
  return MapElements<int64_t>(call, [&](StringPass& pass) {
    return call.strings.Keep(VisitType(pass.input().type(), [&]<typename T>(T) {
      const T value = pass.input().data<T>()[pass.index()];
      if constexpr (std::is_integral_v<T>) {
        return absl::StrCat(+value);
      } else {
        return RealText(
            static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(
                value));
      }
    }));
  });
}

constexpr char kSplitting[] = "delimiter:string maxsplit:int";

constexpr OpDef kStringOps[] = {
    {.name = "RegexFullMatch",
     .inputs = "x",
     .attributes = "pattern:string",
     .interpret = RegexFullMatch,
     .prepare = PreparePattern},
    {.name = "StringConcat", .inputs = "xx", .expand = ExpandStringConcat},
    {.name = "StringNormalizer",
     .inputs = "x",
     .attributes = "case_change_action:string is_case_sensitive:int "
                   "locale:string stopwords:strings",
     .interpret = NormalizeStrings,
     .prepare = PrepareNormalization},
    {.name = "StringSplit",
     .inputs = "x",
     .attributes = kSplitting,
     .max_outputs = 2,
     .expand = ExpandStringSplit},
    {.name = "com.microsoft.Tokenizer",
     .inputs = "x",
     .attributes = "mark:int! mincharnum:int! pad_value:string! "
                   "separators:strings tokenexp:string",
     .interpret = Tokenize,
     .prepare = PrepareTokenization},
    {.name = "inlay.CountParts",
     .inputs = "x",
     .attributes = kSplitting,
     .interpret = CountParts},
    {.name = "inlay.FormatNumbers", .inputs = "x", .interpret = FormatNumbers},
    {.name = "inlay.JoinStrings", .inputs = "xx", .interpret = JoinStrings},
    {.name = "inlay.ParseNumbers",
     .inputs = "x",
     .attributes = "to:int!",
     .interpret = ParseNumbers},
    {.name = "inlay.SplitStrings",
     .inputs = "x",
     .attributes = kSplitting,
     .interpret = SplitStrings},
};

}  // namespace

absl::Span<const OpDef> StringOps() { return kStringOps; }

}  // namespace inlay
