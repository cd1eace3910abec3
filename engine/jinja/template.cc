// Parses statements into the functions that run them.
#include "engine/jinja/template.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "engine/jinja/builtins.h"
#include "engine/jinja/expressions.h"
#include "engine/tensor/status.h"
#include "engine/text/unicode.h"

namespace inlay::jinja {
namespace {

enum class Jump : uint8_t { kNone, kBreak, kContinue };
using Statement = std::function<Jump(Scope& scope, Text& out)>;

void Assign(const std::vector<std::string>& names, const Value& value,
            Scope& scope) {
  Budget& budget = scope.rendering.budget;
  const List parts = names.size() == 1 ? List(1, value) : value.Items(budget);
  if (parts.size() != names.size())
    Fail("cannot unpack ", parts.size(), " values into ", names.size());
  for (size_t i = 0; i < names.size(); ++i)
    Set(scope.variables, names[i], parts[i], budget);
}

Value LoopVariable(const List& items, int64_t index) {
  const int64_t count = std::ssize(items);
  return Dict{{"first", index == 0},
              {"last", index + 1 == count},
              {"index0", index},
              {"index", index + 1},
              {"length", count},
              {"revindex0", count - index - 1},
              {"revindex", count - index},
              {"previtem", index > 0 ? items[index - 1] : Value()},
              {"nextitem", index + 1 < count ? items[index + 1] : Value()}};
}

struct ForLoop {
  Jump operator()(Scope& scope, Text& out) const {
    List items = source(scope).Items(scope.rendering.budget);
    std::erase_if(items, [&](const Value& item) {
      if (!filter) return false;
      Scope inner{scope.rendering, &scope};
      Assign(names, item, inner);
      return !filter(inner).IsTrue();
    });
    if (items.empty() && otherwise) return otherwise(scope, out);
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      scope.rendering.budget.Spend(8 * Budget::kStep);
      Scope inner{scope.rendering, &scope, {{"loop", LoopVariable(items, i)}}};
      Assign(names, items[i], inner);
      if (body(inner, out) == Jump::kBreak) break;
    }
    return Jump::kNone;
  }

  std::vector<std::string> names;
  Expression source;
  Expression filter;
  Statement body;
  Statement otherwise;
};

// It sees the template's own variables, which outlive every value.
struct Macro {
  Jump operator()(Scope& scope, Text& /*out*/) const {
    if (scope.outer != nullptr)
      Fail("a macro must be at the top of its template");
    const auto call = [this, &scope](const Arguments& with) {
      return Call(scope, with);
    };
    Set(scope.variables, name, Value(Function(call)), scope.rendering.budget);
    return Jump::kNone;
  }

  Value Call(const Scope& top, const Arguments& with) const {
    const Nested call(top.rendering);
    Scope scope{top.rendering, &top};
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto& [parameter, usual] = parameters[i];
      const Value given = with.Get(i, parameter);
      Assign({parameter},
             given.Is<Value::Undefined>() && usual ? usual(scope) : given,
             scope);
    }
    Text out;
    body(scope, out);
    return out;
  }

  std::string name;
  std::vector<std::pair<std::string, Expression>> parameters;
  Statement body;
};

class StatementParser {
 public:
  explicit StatementParser(absl::string_view source) : tokens_(source) {}

  Statement Whole() {
    Statement body = Block();
    if (tokens_.Peek().kind != Token::Kind::kEnd) {
      tokens_.Next();
      tokens_.Expected("a statement that is supported");
    }
    return body;
  }

 private:
  // Up to the end, or to a tag that begins no statement.
  Statement Block() {
    tokens_.Descend();
    std::vector<Statement> statements;
    while (Statement next = Next()) statements.push_back(std::move(next));
    --tokens_.depth;
    return [statements = std::move(statements)](Scope& scope, Text& out) {
      for (const Statement& statement : statements) {
        const Nested node(scope.rendering);
        if (const Jump jump = statement(scope, out); jump != Jump::kNone)
          return jump;
      }
      return Jump::kNone;
    };
  }

  static Statement Print(Expression value) {
    return [value = std::move(value)](Scope& scope, Text& out) {
      out += value(scope).ToText(scope.rendering.budget);
      return Jump::kNone;
    };
  }

  bool TakeTag(absl::string_view name) {
    return tokens_.At(name, 1) && tokens_.Take("{%") && tokens_.Take(name);
  }

  // From the end of the tag that opens it.
  Statement Body() {
    tokens_.Expect("%}");
    return Block();
  }

  void End(absl::string_view name) {
    if (!TakeTag(name)) {
      tokens_.Take("{%");
      tokens_.Expected(name);
    }
    tokens_.Expect("%}");
  }

  // Empty if none is next.
  Statement Next() {
    if (tokens_.Peek().kind == Token::Kind::kText) {
      return Print([text = Value(TextOf(tokens_.Next().text))](const Scope&) {
        return text;
      });
    }
    if (tokens_.Take("{{")) {
      Expression value = ParseExpression(tokens_);
      tokens_.Expect("}}");
      return Print(std::move(value));
    }
    if (TakeTag("if")) return If();
    if (TakeTag("for")) return For();
    if (TakeTag("set")) return Assignment();
    if (TakeTag("macro")) return Definition();
    if (TakeTag(
            "generation")) {  // It marks the assistant's turns for training.
      Statement body = Body();
      End("endgeneration");
      return body;
    }
    const Jump jump = TakeTag("break")      ? Jump::kBreak
                      : TakeTag("continue") ? Jump::kContinue
                                            : Jump::kNone;
    if (jump == Jump::kNone) return nullptr;
    tokens_.Expect("%}");
    return [jump](Scope&, Text&) { return jump; };
  }

  Statement If() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression test = ParseExpression(tokens_);
      branches.emplace_back(std::move(test), Body());
    } while (TakeTag("elif"));
    if (TakeTag("else")) branches.emplace_back(nullptr, Body());
    End("endif");
    return [branches = std::move(branches)](Scope& scope, Text& out) {
      for (const auto& [test, body] : branches) {
        scope.rendering.budget.Spend(Budget::kStep);
        if (!test || test(scope).IsTrue()) return body(scope, out);
      }
      return Jump::kNone;
    };
  }

  std::vector<std::string> Names() {
    std::vector<std::string> names = {tokens_.Name()};
    while (tokens_.Take(",")) names.push_back(tokens_.Name());
    return names;
  }

  Statement For() {
    ForLoop loop{.names = Names()};
    tokens_.Expect("in");
    loop.source = ParseExpression(tokens_, /*conditional=*/false);
    if (tokens_.Take("if")) loop.filter = ParseExpression(tokens_);
    loop.body = Body();
    if (TakeTag("else")) loop.otherwise = Body();
    End("endfor");
    return loop;
  }

  Expression AssignedValue() {
    if (tokens_.Take("=")) {
      Expression value = ParseExpression(tokens_);
      tokens_.Expect("%}");
      return value;
    }
    Statement body = Body();
    End("endset");
    return [body = std::move(body)](const Scope& scope) -> Value {
      Scope inner{scope.rendering, &scope};
      Text out;
      body(inner, out);
      return out;
    };
  }

  Statement Assignment() {
    const std::vector<std::string> names = Names();
    const std::string member = tokens_.Take(".") ? tokens_.Name() : "";
    return [names, member, source = AssignedValue()](Scope& scope, Text&) {
      const Value value = source(scope);
      if (member.empty()) {
        Assign(names, value, scope);
        return Jump::kNone;
      }
      const Value space = scope.Lookup(names[0]);
      if (space.AsNamespace() == nullptr || value.AsNamespace() != nullptr)
        Fail("cannot set a member of ", space.kind(), " to ", value.kind());
      Set(*space.AsNamespace(), member, value, scope.rendering.budget);
      return Jump::kNone;
    };
  }

  Statement Definition() {
    Macro macro{.name = tokens_.Name()};
    for (tokens_.Expect("("); !tokens_.Take(")"); tokens_.Take(",")) {
      const std::string name = tokens_.Name();
      macro.parameters.emplace_back(
          name, tokens_.Take("=") ? ParseExpression(tokens_) : nullptr);
    }
    macro.body = Body();
    End("endmacro");
    return macro;
  }

  Tokens tokens_;
};

absl::StatusOr<Text> Run(const Statement& body, Dict variables,
                         size_t more_work) {
  Rendering rendering{Budget(more_work)};
  Scope scope{rendering, nullptr, std::move(variables)};
  for (auto& function : GlobalFunctions())
    scope.variables.push_back(std::move(function));
  try {
    Text out;
    body(scope, out);
    return out;
  } catch (const Error& error) {
    return Invalid(error.message);
  }
}

}  // namespace

absl::StatusOr<Template> Template::Parse(absl::string_view source) {
  constexpr size_t kMaxBytes = 256 << 10;  // The longest published have 20 KiB.
  if (source.size() > kMaxBytes)
    return Invalid("it is over the limit of ", kMaxBytes, " bytes");
  if (text::FindInvalidUtf8(source)) return Invalid("it is not UTF-8");
  if (absl::StartsWith(source, "\xEF\xBB\xBF")) source.remove_prefix(3);
  try {
    Template parsed;
    parsed.render_ = std::bind_front(Run, StatementParser(source).Whole());
    return parsed;
  } catch (const Error& error) {
    return Invalid(error.message);
  }
}

}  // namespace inlay::jinja
