// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks on.
#ifndef ENGINE_JINJA_LEXER_H_
#define ENGINE_JINJA_LEXER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace inlay::jinja {

struct Token {
  enum class Kind : uint8_t {
    kText,
    kWord,  // A name, a sign, or one of {{ }} {% %}.
    kString,
    kNumber,
    kEnd
  };

  Kind kind;
  std::string text;
  int line = 0;
};

// The parser's place among the tokens.
class Tokens {
 public:
  // `source` is UTF-8.
  explicit Tokens(absl::string_view source);

  const Token& Peek(size_t ahead = 0) const;
  Token Next();

  bool At(absl::string_view word, size_t ahead = 0) const {
    return Peek(ahead).kind == Token::Kind::kWord && Peek(ahead).text == word;
  }
  bool AtName() const;
  // Moves past it, if it is next.
  bool Take(absl::string_view word);

  // These fail if something else is next.
  void Expect(absl::string_view word);
  std::string Name();
  [[noreturn]] void Expected(absl::string_view what) const;

  // Parsing calls it each time it goes deeper, and restores `depth` on the way
  // back. So it cannot overflow the stack.
  void Descend();
  int depth = 0;

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace inlay::jinja

#endif  // ENGINE_JINJA_LEXER_H_
