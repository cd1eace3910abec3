#include "engine/jinja/builtins.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "engine/json/json.h"
#include "engine/tensor/quote.h"
#include "engine/text/unicode.h"

namespace inlay::jinja {
namespace {

// No sum or product of two such overflows.
int64_t SmallInteger(const Value& x) {
  const int64_t number = x.Integer();
  if (number < -INT32_MAX || number > INT32_MAX) Fail("a number is too large");
  return number;
}

bool IsGiven(const Value& x) {
  return !x.Is<Value::Undefined>() && !x.Is<Value::None>();
}

// Python's also counts the four separators of ASCII.
bool IsSpace(char32_t c) {
  c &= ~kFromUser;
  return text::IsWhitespace(c) || (c >= 0x1C && c <= 0x1F);
}

Text Strip(Text text, const Value& set, bool left, bool right, Budget& budget) {
  const auto stays = [&](char32_t c) {
    if (!IsGiven(set)) return !IsSpace(c);
    budget.Spend(set.String().size());
    return set.String().find(c) == Text::npos;
  };
  if (right)
    text.erase(std::find_if(text.rbegin(), text.rend(), stays).base(),
               text.end());
  if (left) text.erase(text.begin(), std::ranges::find_if(text, stays));
  return text;
}

List Split(const Text& text, const Value& separator, const Value& most,
           Budget& budget) {
  List parts;
  const bool by_space = !IsGiven(separator);
  const size_t gap = by_space ? 1 : separator.String().size();
  if (gap == 0) Fail("the separator is empty");
  budget.Spend(text.size() * (1 + gap / Budget::kStep));
  const auto skip = [&](size_t at, bool spaces) {
    while (at < text.size() && IsSpace(text[at]) == spaces) ++at;
    return at;
  };
  for (size_t at = 0; at <= text.size();) {
    if (by_space && (at = skip(at, true)) == text.size()) break;
    const bool is_last = IsGiven(most) && most.Integer() == std::ssize(parts);
    const size_t end =
        is_last    ? text.size()
        : by_space ? skip(at, false)
                   : std::min(text.find(separator.String(), at), text.size());
    budget.Spend(Budget::kStep);
    parts.emplace_back(text.substr(at, end - at));
    at = end + gap;
  }
  return parts;
}

Text Join(const List& items, const Value& separator, Budget& budget) {
  Text text;
  for (const Value& item : items) {
    if (&item != items.data()) text += separator.ToText(budget);
    text += item.ToText(budget);
  }
  return text;
}

// Templates change the case only of roles, and so only ASCII's is changed.
Text WithCase(Text text, size_t capitals) {
  for (size_t i = 0; i < text.size(); ++i) {
    constexpr char32_t kSmall = U'a' - U'A';
    const char32_t letter = (text[i] & ~kFromUser) | kSmall;
    if (letter >= U'a' && letter <= U'z')
      text[i] = i < capitals ? text[i] & ~kSmall : text[i] | kSmall;
  }
  return text;
}

Value StringMethod(absl::string_view name, const Value& x,
                   const Arguments& with) {
  Budget& budget = with.budget;
  Text text = x.ToText(budget);
  const Value first = with.Get(0);
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return Strip(std::move(text), first, name != "rstrip", name != "lstrip",
                 budget);
  if (name == "split")
    return Split(text, with.Get(0, "sep"), with.Get(1, "maxsplit"), budget);
  if (name == "replace")
    return Join(Split(text, first.String(), with.Get(2, "count"), budget),
                with.Get(1), budget);
  if (name == "join") return Join(first.Items(budget), x, budget);
  if (name == "lower") return WithCase(std::move(text), 0);
  if (name == "upper") return WithCase(std::move(text), SIZE_MAX);
  if (name == "capitalize") return WithCase(std::move(text), 1);
  if (name == "startswith" || name == "endswith") {
    const List options =
        first.As<List>() != nullptr ? first.Items(budget) : List(1, first);
    return std::ranges::any_of(options, [&](const Value& option) {
      const Text part = option.ToText(budget);
      return name == "startswith" ? text.starts_with(part)
                                  : text.ends_with(part);
    });
  }
  Fail("the method ", Quote(name), " is not supported");
}

int64_t LengthOf(const Value& x, Budget& budget) {
  if (const auto* text = x.As<Text>()) return std::ssize(*text);
  if (const auto* list = x.As<List>()) return std::ssize(*list);
  return std::ssize(x.Items(budget));
}

// select, reject, selectattr and rejectattr.
List Select(absl::string_view name, const Value& x, const Arguments& with) {
  const size_t test = absl::EndsWith(name, "attr") ? 1 : 0;
  Arguments rest{with.budget};
  if (with.positional.size() > test + 1)
    rest.positional = {with.positional[test + 1]};
  const std::string kind = Utf8Of(with.Get(test).ToText(with.budget));
  List items = x.Items(with.budget);
  std::erase_if(items, [&](const Value& item) {
    const Value subject = test > 0 ? item.At(with.Get(0), with.budget) : item;
    return (kind.empty() ? subject.IsTrue() : ApplyTest(kind, subject, rest)) ==
           absl::StartsWith(name, "reject");
  });
  return items;
}

Value Arithmetic(absl::string_view op, int64_t a, int64_t b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op != "%" && op != "//") Fail("the operator ", op, " is not supported");
  if (b == 0) Fail("division by zero");
  const int64_t remainder = (a % b + b) % b;
  return op == "%" ? remainder : (a - remainder) / b;
}

Value Range(const Arguments& with) {
  const bool has_start = with.positional.size() > 1;
  const int64_t stop = SmallInteger(with.Get(has_start ? 1 : 0));
  const int64_t step = IsGiven(with.Get(2)) ? SmallInteger(with.Get(2)) : 1;
  if (step == 0) Fail("the step is 0");
  List numbers;
  for (int64_t i = has_start ? SmallInteger(with.Get(0)) : 0;
       step > 0 ? i < stop : i > stop; i += step) {
    with.budget.Spend(Budget::kStep);
    numbers.emplace_back(i);
  }
  return numbers;
}

}  // namespace

Value ApplyOperator(absl::string_view op, const Value& a, const Value& b,
                    Budget& budget) {
  if (op == "==") return a.Equals(b, budget);
  if (op == "!=") return !a.Equals(b, budget);
  if (op == "in") return b.Contains(a, budget);
  if (op == "not in") return !b.Contains(a, budget);
  if (op == "<") return a.Integer() < b.Integer();
  if (op == ">") return a.Integer() > b.Integer();
  if (op == "<=") return a.Integer() <= b.Integer();
  if (op == ">=") return a.Integer() >= b.Integer();
  const bool is_text = a.As<Text>() != nullptr;
  if (op == "~" || (op == "+" && is_text && b.As<Text>() != nullptr))
    return a.ToText(budget) + b.ToText(budget);
  if (op == "+" && a.As<List>() != nullptr && b.As<List>() != nullptr) {
    List items = a.Items(budget);
    for (Value& item : b.Items(budget)) items.push_back(std::move(item));
    return items;
  }
  if (op == "*" && is_text) {
    const int64_t count = std::max<int64_t>(SmallInteger(b), 0);
    budget.Spend(count * Budget::kStep);
    return Join(List(count, a), {}, budget);
  }
  if (is_text) Fail("cannot apply ", op, " to a string and ", b.kind());
  return Arithmetic(op, SmallInteger(a), SmallInteger(b));
}

Value SliceOf(const Value& x, const Arguments& bounds) {
  const auto* text = x.As<Text>();
  if (text == nullptr && x.As<List>() == nullptr)
    Fail("cannot slice ", x.kind());
  const int64_t size = LengthOf(x, bounds.budget);
  const int64_t step = IsGiven(bounds.Get(2)) ? SmallInteger(bounds.Get(2)) : 1;
  if (step == 0) Fail("the step is 0");
  const int64_t least = step > 0 ? 0 : -1;
  const auto bound = [&](size_t i) {
    if (!IsGiven(bounds.Get(i)))
      return least + ((i == 0) == (step > 0) ? 0 : size);
    const int64_t given = SmallInteger(bounds.Get(i));
    return std::clamp(given < 0 ? given + size : given, least, least + size);
  };
  const auto take = [&]<typename Sequence>(const Sequence& from, size_t cost) {
    Sequence taken;
    for (int64_t i = bound(0), end = bound(1); step > 0 ? i < end : i > end;
         i += step) {
      bounds.budget.Spend(cost);
      taken.push_back(from[i]);
    }
    return Value(std::move(taken));
  };
  return text != nullptr ? take(*text, 1) : take(*x.As<List>(), Budget::kStep);
}

Value ApplyFilter(absl::string_view name, const Value& x,
                  const Arguments& with) {
  Budget& budget = with.budget;
  if (name == "trim") return StringMethod("strip", x, with);
  if (name == "lower" || name == "upper" || name == "capitalize" ||
      name == "replace")
    return StringMethod(name, x, with);
  if (name == "length" || name == "count") return LengthOf(x, budget);
  if (name == "string" || name == "safe") return x.ToText(budget);
  if (name == "int") {
    int64_t number = 0;
    if (x.Is<bool>()) return x.Integer();
    return absl::SimpleAtoi(Utf8Of(x.ToText(budget)), &number) ? number : 0;
  }
  if (name == "list") return x.Items(budget);
  if (name == "items")
    return x.Is<Value::Undefined>() ? List() : CallMethod(name, x, with);
  if (name == "first" || name == "last")
    return Value(x.Items(budget)).At(int64_t{name == "first" ? 0 : -1}, budget);
  if (name == "reverse")
    return SliceOf(x, {budget, {Value(), Value(), int64_t{-1}}});
  if (name == "join" && with.named.empty())
    return Join(x.Items(budget), with.Get(0), budget);
  if (name == "default" || name == "d") {
    const bool lacks = with.Get(1, "boolean").IsTrue()
                           ? !x.IsTrue()
                           : x.Is<Value::Undefined>();
    return lacks ? with.Get(0, "default_value") : x;
  }
  if (name == "select" || name == "reject" || name == "selectattr" ||
      name == "rejectattr")
    return Select(name, x, with);
  if (name == "map" && with.positional.empty()) {
    List items = x.Items(budget);
    for (Value& item : items) item = item.At(with.Get(0, "attribute"), budget);
    return items;
  }
  if (name == "tojson") {
    Text json;
    x.AppendJson(with.Get(1, "indent"), 0, budget, json);
    return json;
  }
  Fail("the filter ", Quote(name), " is not supported");
}

bool ApplyTest(absl::string_view name, const Value& x, const Arguments& with) {
  if (name == "defined") return !x.Is<Value::Undefined>();
  if (name == "undefined") return x.Is<Value::Undefined>();
  if (name == "none") return x.Is<Value::None>();
  if (name == "boolean") return x.Is<bool>();
  if (name == "true" || name == "false")
    return x.Is<bool>() && x.IsTrue() == (name == "true");
  if (name == "integer") return x.Is<int64_t>();
  if (name == "number") return x.Is<int64_t>() || x.Is<bool>();
  if (name == "string") return x.As<Text>() != nullptr;
  if (name == "mapping") return x.As<Dict>() != nullptr;
  if (name == "iterable" || name == "sequence")
    return x.As<Text>() != nullptr || x.As<List>() != nullptr ||
           x.As<Dict>() != nullptr || x.Is<Value::Undefined>();
  if (name == "even" || name == "odd")
    return (x.Integer() % 2 == 0) == (name == "even");
  if (name == "equalto" || name == "eq" || name == "==" || name == "ne")
    return x.Equals(with.Get(0), with.budget) == (name != "ne");
  if (name == "in") return with.Get(0).Contains(x, with.budget);
  Fail("the test ", Quote(name), " is not supported");
}

Value CallMethod(absl::string_view name, const Value& x,
                 const Arguments& with) {
  if (x.As<Text>() != nullptr) return StringMethod(name, x, with);
  const auto* dict = x.As<Dict>();
  if (dict != nullptr && name == "get") {
    const Value found = x.At(with.Get(0), with.budget);
    if (!found.Is<Value::Undefined>()) return found;
    return with.positional.size() > 1 ? with.Get(1) : Value::None();
  }
  if (dict == nullptr ||
      (name != "keys" && name != "values" && name != "items"))
    Fail("the method ", Quote(name), " of ", x.kind(), " is not supported");
  List items = x.Items(with.budget);
  for (size_t i = 0; i < items.size() && name != "keys"; ++i) {
    const Value& member = (*dict)[i].second;
    items[i] = name == "values" ? member : List{items[i], member};
  }
  return items;
}

Dict GlobalFunctions() {
  const auto make_namespace = [](const Arguments& with) -> Value {
    return Value::Namespace{
        std::make_shared<Dict>(*Value(with.named).As<Dict>())};
  };
  const auto raise = [](const Arguments& with) -> Value {
    constexpr size_t kMostShown = 300;
    Fail(Utf8Of(with.Get(0).String().substr(0, kMostShown)));
  };
  const auto now = [](const Arguments& with) -> Value {
    constexpr size_t kMostFormat = 100;
    with.budget.Spend(kMostFormat * Budget::kStep);
    const Text date = TextOf(ValidUtf8(
        absl::FormatTime(Utf8Of(with.Get(0).String().substr(0, kMostFormat)),
                         absl::Now(), absl::LocalTimeZone())));
    with.budget.Spend(date.size());
    return date;
  };
  return {{"namespace", Value(Function(make_namespace))},
          {"raise_exception", Value(Function(raise))},
          {"range", Value(Function(Range))},
          {"strftime_now", Value(Function(now))}};
}

}  // namespace inlay::jinja
