#include "engine/jinja/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/jinja/value.h"
#include "engine/tensor/quote.h"
#include "engine/text/unicode.h"

namespace inlay::jinja {
namespace {

using Kind = Token::Kind;

bool IsOfName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

class Lexer {
 public:
  explicit Lexer(absl::string_view source)
      : source_(absl::StrReplaceAll(source, {{"\r\n", "\n"}, {"\r", "\n"}})),
        rest_(absl::StripSuffix(source_, "\n")) {}

  std::vector<Token> Run() && {
    while (!rest_.empty()) {
      ReadText();
      if (!rest_.empty()) ReadTag();
    }
    Add(Kind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  void Add(Kind kind, absl::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  absl::string_view Pass(size_t count) {
    const absl::string_view passed = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
    return passed;
  }

  void ReadText() {
    size_t end = 0;
    while (end < rest_.size() &&
           !(rest_[end] == '{' && end + 1 < rest_.size() &&
             absl::string_view("{%#").find(rest_[end + 1]) != rest_.npos))
      ++end;
    absl::string_view text = Pass(end);
    const absl::string_view sign = rest_.size() > 2 ? rest_.substr(2, 1) : "";
    const size_t solid = text::EndOfNonSpace(text);
    const size_t line = text.rfind('\n') + 1;
    const bool starts_line =
        line > 0 || text.data() == source_.data() || text.data()[-1] == '\n';
    if (sign == "-") {
      text = text.substr(0, solid);
    } else if (!rest_.empty() && rest_[1] != '{' && sign != "+" &&
               starts_line && solid <= line) {
      text = text.substr(0, line);
    }
    if (!text.empty()) Add(Kind::kText, text);
  }

  void ReadTag() {
    const absl::string_view open = Pass(2);
    if (absl::StartsWith(rest_, "-") || absl::StartsWith(rest_, "+")) Pass(1);
    const std::string close = open == "{{" ? "}}" : std::string{open[1], '}'};
    if (open == "{#") {
      const size_t end = rest_.find(close);
      if (end == rest_.npos) Fail("line ", line_, ": a comment has no end");
      Pass(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1
                                                                       : end);
      Close(close);
      return;
    }
    Add(Kind::kWord, open);
    for (int braces = 0;;) {
      Pass(text::EndOfSpace(rest_));
      if (braces == 0 && Close(close)) break;
      if (rest_.empty()) Fail("line ", line_, ": expected ", close);
      braces += (rest_[0] == '{' ? 1 : 0) - (rest_[0] == '}' ? 1 : 0);
      ReadToken();
    }
    Add(Kind::kWord, close);
  }

  bool Close(const std::string& close) {
    if (absl::StartsWith(rest_, "-" + close)) {
      Pass(3);
      Pass(text::EndOfSpace(rest_));
    } else if (absl::StartsWith(rest_, "+" + close)) {
      Pass(3);
    } else if (absl::StartsWith(rest_, close)) {
      Pass(2);
      if (close != "}}" && absl::StartsWith(rest_, "\n")) Pass(1);
    } else {
      return false;
    }
    return true;
  }

  void ReadToken() {
    if (rest_[0] == '\'' || rest_[0] == '"') return ReadString();
    if (IsOfName(rest_[0])) {
      const Kind kind =
          absl::ascii_isdigit(rest_[0]) ? Kind::kNumber : Kind::kWord;
      return Add(kind, Pass(std::ranges::find_if_not(rest_, IsOfName) -
                            rest_.begin()));
    }
    for (const absl::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (absl::StartsWith(rest_, sign)) return Add(Kind::kWord, Pass(2));
    }
    if (!absl::ascii_ispunct(rest_[0]))
      Fail("line ", line_, ": a character is out of place");
    Add(Kind::kWord, Pass(1));
  }

  void ReadString() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0])
      end += rest_[end] == '\\' ? 2 : 1;
    std::string text;
    if (end >= rest_.size() ||
        !absl::CUnescape(rest_.substr(1, end - 1), &text) ||
        text::FindInvalidUtf8(text))
      Fail("line ", line_, ": a string has no end, or an unknown escape");
    Pass(end + 1);
    Add(Kind::kString, text);
  }

  const std::string source_;
  absl::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

Tokens::Tokens(absl::string_view source) : tokens_(Lexer(source).Run()) {}

const Token& Tokens::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

Token Tokens::Next() {
  Token token = Peek();
  ++next_;
  return token;
}

bool Tokens::AtName() const {
  return Peek().kind == Kind::kWord && IsOfName(Peek().text[0]);
}

bool Tokens::Take(absl::string_view word) {
  if (!At(word)) return false;
  ++next_;
  return true;
}

void Tokens::Expect(absl::string_view word) {
  if (!Take(word)) Expected(word);
}

std::string Tokens::Name() {
  if (!AtName()) Expected("a name");
  return Next().text;
}

void Tokens::Expected(absl::string_view what) const {
  Fail("line ", Peek().line, ": expected ", what, ", got ",
       Peek().kind == Kind::kEnd ? "the end" : Quote(Peek().text));
}

void Tokens::Descend() {
  constexpr int kMaxDepth = 100;
  if (++depth > kMaxDepth)
    Fail("line ", Peek().line, ": it is nested over ", kMaxDepth, " deep");
}

}  // namespace inlay::jinja
