#include "engine/jinja/expressions.h"

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "engine/jinja/builtins.h"

namespace inlay::jinja {
namespace {

Value Evaluate(const Expression& expression, const Scope& scope) {
  const Nested node(scope.rendering);
  return expression ? expression(scope) : Value();
}

Expression Constant(Value value) {
  return [value = std::move(value)](const Scope&) { return value; };
}

// The name of one that is given by its place is empty.
using ArgumentList = std::vector<std::pair<std::string, Expression>>;

Arguments Evaluate(const ArgumentList& list, const Scope& scope) {
  Arguments arguments{scope.rendering.budget};
  for (const auto& [name, expression] : list) {
    if (name.empty()) {
      arguments.positional.push_back(Evaluate(expression, scope));
    } else {
      Set(arguments.named, name, Evaluate(expression, scope), arguments.budget);
    }
  }
  return arguments;
}

// Its methods go from the loosest binding to the tightest, as in Jinja.
class ExpressionParser {
 public:
  explicit ExpressionParser(Tokens& tokens) : tokens_(tokens) {}

  Expression Conditional(bool allows_if = true) {
    const absl::Cleanup restore = [this, depth = tokens_.depth] {
      tokens_.depth = depth;
    };
    tokens_.Descend();
    Expression value = Binary(0);
    if (!allows_if || !tokens_.Take("if")) return value;
    Expression test = Binary(0);
    Expression other = tokens_.Take("else") ? Conditional() : nullptr;
    return [value = std::move(value), test = std::move(test),
            other = std::move(other)](const Scope& scope) {
      return Evaluate(Evaluate(test, scope).IsTrue() ? value : other, scope);
    };
  }

 private:
  static constexpr size_t kComparisons = 2;
  static constexpr size_t kLevels = 6;

  // Empty if none of that level is next.
  std::string TakeOperator(size_t level) {
    constexpr absl::string_view kOperators[kLevels][7] = {
        {"or"},     {"and"}, {"==", "!=", "<", ">", "<=", ">=", "in"},
        {"+", "-"}, {"~"},   {"*", "/", "//", "%", "**"}};
    if (level == kComparisons && tokens_.At("in", 1) && tokens_.Take("not"))
      return "not " + tokens_.Next().text;
    for (const absl::string_view op : kOperators[level]) {
      if (tokens_.Take(op)) return std::string(op);
    }
    return "";
  }

  Expression Binary(size_t level) {
    if (level == kLevels) return Filtered(Unary());
    if (level == kComparisons && tokens_.Take("not")) {
      tokens_.Descend();
      return [x = Binary(level)](const Scope& scope) -> Value {
        return !Evaluate(x, scope).IsTrue();
      };
    }
    const int depth = tokens_.depth;
    Expression first = Binary(level + 1);
    ArgumentList rest;
    for (std::string op; !(op = TakeOperator(level)).empty();) {
      tokens_.depth = depth;
      rest.emplace_back(op, Binary(level + 1));
    }
    if (rest.empty()) return first;
    return [first = std::move(first), rest = std::move(rest),
            level](const Scope& scope) {
      Value left = Evaluate(first, scope);
      for (const auto& [op, operand] : rest) {
        if (level < kComparisons && left.IsTrue() == (op == "or")) return left;
        Value right = Evaluate(operand, scope);
        if (level >= kComparisons) {
          Value result = ApplyOperator(op, left, right, scope.rendering.budget);
          if (level == kComparisons && !result.IsTrue()) return result;
          if (level > kComparisons) right = std::move(result);
        }
        left = std::move(right);
      }
      return level == kComparisons ? Value(true) : left;
    };
  }

  Expression Unary() {
    if (!tokens_.Take("-")) return Accessed(Primary());
    tokens_.Descend();
    return [x = Unary()](const Scope& scope) {
      return ApplyOperator("-", int64_t{0}, Evaluate(x, scope),
                           scope.rendering.budget);
    };
  }

  // After the bracket that opens them.
  ArgumentList ListUpTo(absl::string_view close) {
    ArgumentList list;
    while (!tokens_.Take(close)) {
      std::string name;
      if (close == ")" && tokens_.At("=", 1)) {
        name = tokens_.Name();
        tokens_.Next();
      }
      list.emplace_back(name, Conditional());
      if (close == "}") {
        tokens_.Expect(":");
        list.emplace_back("", Conditional());
      }
      if (!tokens_.At(close)) tokens_.Expect(",");
    }
    return list;
  }

  static Expression ListOf(ArgumentList items) {
    return [items = std::move(items)](const Scope& scope) -> Value {
      return Evaluate(items, scope).positional;
    };
  }

  Expression Bracketed() {
    if (tokens_.Take("[")) return ListOf(ListUpTo("]"));
    if (tokens_.Take("{")) {
      return [parts = ListUpTo("}")](const Scope& scope) -> Value {
        const auto [budget, values, named] = Evaluate(parts, scope);
        Dict members;
        for (size_t i = 0; i < values.size(); i += 2)
          Set(members, Utf8Of(values[i].String()), values[i + 1], budget);
        return members;
      };
    }
    if (!tokens_.Take("(")) tokens_.Expected("an expression");
    Expression first = Conditional();
    if (tokens_.Take(")")) return first;
    tokens_.Expect(",");
    ArgumentList items = ListUpTo(")");
    items.emplace(items.begin(), "", std::move(first));
    return ListOf(std::move(items));
  }

  Expression Primary() {
    if (tokens_.Peek().kind == Token::Kind::kString) {
      Text text;
      while (tokens_.Peek().kind == Token::Kind::kString)
        text += TextOf(tokens_.Next().text);
      return Constant(text);
    }
    if (tokens_.Peek().kind == Token::Kind::kNumber) {
      int64_t number = 0;
      if (!absl::SimpleAtoi(tokens_.Peek().text, &number))
        tokens_.Expected("a whole number");
      tokens_.Next();
      return Constant(number);
    }
    if (!tokens_.AtName()) return Bracketed();
    const std::string name = tokens_.Name();
    if (name == "true" || name == "True") return Constant(true);
    if (name == "false" || name == "False") return Constant(false);
    if (name == "none" || name == "None") return Constant(Value::None());
    return [name](const Scope& scope) { return scope.Lookup(name); };
  }

  static Expression MemberOf(Expression x, Expression key) {
    return [x = std::move(x), key = std::move(key)](const Scope& scope) {
      return Evaluate(x, scope).At(Evaluate(key, scope),
                                   scope.rendering.budget);
    };
  }

  // A filter, a test or a method.
  template <typename Result>
  static Expression Applied(Result (*apply)(absl::string_view, const Value&,
                                            const Arguments&),
                            const std::string& name, Expression x,
                            ArgumentList list) {
    return [apply, name, x = std::move(x),
            list = std::move(list)](const Scope& scope) -> Value {
      return apply(name, Evaluate(x, scope), Evaluate(list, scope));
    };
  }

  Expression Subscripted(Expression x) {
    ArgumentList bounds;
    do {
      bounds.emplace_back(
          "", tokens_.At(":") || tokens_.At("]") ? nullptr : Conditional());
    } while (tokens_.Take(":"));
    tokens_.Expect("]");
    if (bounds.size() == 1)
      return MemberOf(std::move(x), std::move(bounds[0].second));
    return [x = std::move(x), bounds = std::move(bounds)](const Scope& scope) {
      return SliceOf(Evaluate(x, scope), Evaluate(bounds, scope));
    };
  }

  Expression Accessed(Expression x) {
    for (;; tokens_.Descend()) {
      if (tokens_.Take("[")) {
        x = Subscripted(std::move(x));
      } else if (tokens_.Take(".")) {
        const std::string name = tokens_.Name();
        x = tokens_.Take("(")
                ? Applied(CallMethod, name, std::move(x), ListUpTo(")"))
                : MemberOf(std::move(x), Constant(TextOf(name)));
      } else if (tokens_.Take("(")) {
        x = [x = std::move(x), list = ListUpTo(")")](const Scope& scope) {
          const Value callee = Evaluate(x, scope);
          if (callee.As<Function>() == nullptr)
            Fail("cannot call ", callee.kind());
          return (*callee.As<Function>())(Evaluate(list, scope));
        };
      } else {
        return x;
      }
    }
  }

  // One may stand with no brackets.
  ArgumentList TestArguments() {
    if (tokens_.Take("(")) return ListUpTo(")");
    const Token& next = tokens_.Peek();
    const bool is_keyword = tokens_.At("and") || tokens_.At("or") ||
                            tokens_.At("else") || tokens_.At("if");
    if (next.kind == Token::Kind::kString ||
        next.kind == Token::Kind::kNumber || tokens_.At("[") ||
        (tokens_.AtName() && !is_keyword))
      return {{"", Accessed(Primary())}};
    return {};
  }

  Expression Filtered(Expression x) {
    for (;; tokens_.Descend()) {
      if (tokens_.Take("|")) {
        const std::string name = tokens_.Name();
        x = Applied(ApplyFilter, name, std::move(x),
                    tokens_.Take("(") ? ListUpTo(")") : ArgumentList());
      } else if (tokens_.Take("is")) {
        const bool negates = tokens_.Take("not");
        const std::string name = tokens_.Name();
        x = [negates, test = Applied(ApplyTest, name, std::move(x),
                                     TestArguments())](const Scope& scope) {
          return Value(Evaluate(test, scope).IsTrue() != negates);
        };
      } else {
        return x;
      }
    }
  }

  Tokens& tokens_;
};

}  // namespace

Nested::Nested(Rendering& rendering) : depth_(rendering.depth) {
  constexpr int kMaxDepth = 200;
  rendering.budget.Spend(Budget::kStep);
  if (++depth_ > kMaxDepth) Fail("it is nested over ", kMaxDepth, " deep");
}

Value Scope::Lookup(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
    if (const Value* found = Find(scope->variables, name, rendering.budget))
      return *found;
  }
  return {};
}

Expression ParseExpression(Tokens& tokens, bool conditional) {
  return ExpressionParser(tokens).Conditional(conditional);
}

}  // namespace inlay::jinja
