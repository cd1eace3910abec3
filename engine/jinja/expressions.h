// Parses expressions into the functions that evaluate them.
#ifndef ENGINE_JINJA_EXPRESSIONS_H_
#define ENGINE_JINJA_EXPRESSIONS_H_

#include <functional>
#include <string>

#include "engine/jinja/lexer.h"
#include "engine/jinja/value.h"

namespace inlay::jinja {

// What one rendering has, wherever it is.
struct Rendering {
  Budget budget;
  int depth = 0;
};

// Charges for a node while it is evaluated, and keeps the stack bounded.
class Nested {
 public:
  explicit Nested(Rendering& rendering);
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

// The variables of a template, a loop's turn or a macro's call.
struct Scope {
  Value Lookup(const std::string& name) const;

  Rendering& rendering;
  const Scope* outer = nullptr;
  Dict variables = {};
};

using Expression = std::function<Value(const Scope&)>;

// Without `conditional`, it stops before an "if".
Expression ParseExpression(Tokens& tokens, bool conditional = true);

}  // namespace inlay::jinja

#endif  // ENGINE_JINJA_EXPRESSIONS_H_
