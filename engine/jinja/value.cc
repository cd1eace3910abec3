#include "engine/jinja/value.h"

#include <algorithm>

#include "engine/json/json.h"
#include "engine/text/unicode.h"

namespace inlay::jinja {

int TextTraits::compare(const char32_t* a, const char32_t* b, size_t count) {
  const auto [x, y] = std::mismatch(a, a + count, b, eq);
  if (x == a + count) return 0;
  return lt(*x, *y) ? -1 : 1;
}

const char32_t* TextTraits::find(const char32_t* text, size_t count,
                                 char32_t c) {
  const char32_t* found = std::find_if(
      text, text + count, [c](char32_t other) { return eq(c, other); });
  return found != text + count ? found : nullptr;
}

Text TextOf(absl::string_view utf8, char32_t mark) {
  Text result;
  for (size_t at = 0; at < utf8.size();)
    result += text::NextCharacter(utf8, at) | mark;
  return result;
}

std::string Utf8Of(const Text& text) {
  std::string utf8;
  for (const char32_t c : text) text::AppendCharacter(c & ~kFromUser, utf8);
  return utf8;
}

void Budget::Spend(size_t units) {
  if (units > left_) Fail("it does too much work for these messages");
  left_ -= units;
}

Value::Value(List items) {
  for (const Value& item : items) Hold(item);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [key, member] : members) Hold(member);
  data_ = std::make_shared<const Dict>(std::move(members));
}

void Value::Hold(const Value& part) {
  constexpr int kMaxDepth = 32;
  depth_ = std::max(depth_, part.depth_ + 1);
  if (depth_ > kMaxDepth) Fail("values are nested over ", kMaxDepth, " deep");
  if (part.Is<Namespace>()) Fail("a namespace cannot be put in another value");
}

const char* Value::kind() const {
  constexpr const char* kKinds[] = {
      "an undefined value", "none",   "a boolean", "a number",
      "a string",           "a list", "a dict",    "a namespace",
      "a function"};
  return kKinds[data_.index()];
}

int64_t Value::Integer() const {
  if (Is<bool>()) return std::get<bool>(data_) ? 1 : 0;
  if (!Is<int64_t>()) Fail("expected a number, got ", kind());
  return std::get<int64_t>(data_);
}

const Text& Value::String() const {
  if (As<Text>() == nullptr) Fail("expected a string, got ", kind());
  return *As<Text>();
}

bool Value::IsTrue() const {
  if (Is<bool>() || Is<int64_t>()) return Integer() != 0;
  if (const auto* text = As<Text>()) return !text->empty();
  if (const auto* list = As<List>()) return !list->empty();
  if (const auto* dict = As<Dict>()) return !dict->empty();
  return !Is<Undefined>() && !Is<None>();
}

bool Value::Equals(const Value& other, Budget& budget) const {
  budget.Spend(Budget::kStep);
  if ((Is<bool>() || Is<int64_t>()) &&
      (other.Is<bool>() || other.Is<int64_t>()))
    return Integer() == other.Integer();
  if (data_.index() != other.data_.index()) return false;
  if (const auto* text = As<Text>()) {
    budget.Spend(std::min(text->size(), other.String().size()));
    return *text == other.String();
  }
  if (const auto* list = As<List>()) {
    return std::ranges::equal(
        *list, *other.As<List>(),
        [&](const Value& a, const Value& b) { return a.Equals(b, budget); });
  }
  if (const auto* dict = As<Dict>()) {
    return dict->size() == other.As<Dict>()->size() &&
           std::ranges::all_of(*dict, [&](const auto& member) {
             const Value* same = Find(*other.As<Dict>(), member.first, budget);
             return same != nullptr && same->Equals(member.second, budget);
           });
  }
  return AsNamespace() == other.AsNamespace() &&
         As<Function>() == other.As<Function>();
}

bool Value::Contains(const Value& part, Budget& budget) const {
  if (const auto* text = As<Text>()) {
    budget.Spend(text->size() * (1 + part.String().size() / Budget::kStep));
    return text->find(part.String()) != Text::npos;
  }
  return std::ranges::any_of(Items(budget), [&](const Value& item) {
    return item.Equals(part, budget);
  });
}

List Value::Items(Budget& budget) const {
  List items;
  if (const auto* text = As<Text>()) {
    budget.Spend(text->size() * Budget::kStep);
    for (const char32_t c : *text) items.emplace_back(Text(1, c));
  } else if (const auto* list = As<List>()) {
    budget.Spend(list->size() * Budget::kStep);
    items = *list;
  } else if (const auto* dict = As<Dict>()) {
    for (const auto& [key, member] : *dict) {
      budget.Spend(key.size() + Budget::kStep);
      items.emplace_back(TextOf(key, kFromUser));  // It may have been.
    }
  } else if (!Is<Undefined>()) {
    Fail("cannot go through ", kind());
  }
  return items;
}

Value Value::At(const Value& key, Budget& budget) const {
  if (Is<Undefined>()) Fail("an undefined value has no members");
  const Dict* dict = Is<Namespace>() ? AsNamespace() : As<Dict>();
  if (dict != nullptr && key.As<Text>() != nullptr) {
    budget.Spend(key.String().size());
    const Value* found = Find(*dict, Utf8Of(key.String()), budget);
    return found != nullptr ? *found : Value();
  }
  const auto* text = As<Text>();
  const auto* list = As<List>();
  if (!key.Is<int64_t>() || (text == nullptr && list == nullptr)) return {};
  const int64_t size = text != nullptr ? std::ssize(*text) : std::ssize(*list);
  const int64_t index = key.Integer() + (key.Integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  return text != nullptr ? Text(1, (*text)[index]) : (*list)[index];
}

Text Value::ToText(Budget& budget) const {
  if (const auto* text = As<Text>()) {
    budget.Spend(text->size());
    return *text;
  }
  if (Is<Undefined>()) return {};
  if (Is<None>()) return U"None";
  if (Is<bool>()) return IsTrue() ? U"True" : U"False";
  if (!Is<int64_t>()) Fail("printing ", kind(), " is not supported");
  return TextOf(absl::StrCat(Integer()));
}

void Value::AppendJson(const Value& indent, int level, Budget& budget,
                       Text& json) const {
  const auto* dict = As<Dict>();
  if (const auto* text = As<Text>()) {
    const Text quoted = TextOf(JsonString(Utf8Of(*text)), kFromUser);
    budget.Spend(quoted.size());
    json += quoted;
    return;
  }
  if (Is<None>() || Is<bool>() || Is<int64_t>()) {
    json += Is<None>()   ? U"null"
            : Is<bool>() ? Text(IsTrue() ? U"true" : U"false")
                         : ToText(budget);
    return;
  }
  if (dict == nullptr && As<List>() == nullptr) Fail(kind(), " is not JSON");
  const bool has_lines = indent.Is<int64_t>();
  const auto break_line = [&](int steps) {
    if (!has_lines) return;
    const size_t spaces =
        std::clamp<int64_t>(indent.Integer(), 0, INT32_MAX) * steps;
    budget.Spend(spaces);
    json.append(U"\n").append(spaces, U' ');
  };
  json += dict != nullptr ? U'{' : U'[';
  const List items = Items(budget);
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) json += has_lines ? U"," : U", ";
    break_line(level + 1);
    items[i].AppendJson(indent, level + 1, budget, json);
    if (dict != nullptr)
      (*dict)[i].second.AppendJson(indent, level + 1, budget, json += U": ");
  }
  if (!items.empty()) break_line(level);
  json += dict != nullptr ? U'}' : U']';
}

const Value* Find(const Dict& dict, absl::string_view key, Budget& budget) {
  budget.Spend(dict.size() * (1 + key.size() / Budget::kStep));
  const auto found = std::ranges::find(dict, key, &Dict::value_type::first);
  return found != dict.end() ? &found->second : nullptr;
}

void Set(Dict& dict, const std::string& key, Value value, Budget& budget) {
  budget.Spend(key.size());
  if (const Value* found = Find(dict, key, budget)) {
    *const_cast<Value*>(found) = std::move(value);
  } else {
    dict.emplace_back(key, std::move(value));
  }
}

Value Arguments::Get(size_t place, absl::string_view name) const {
  if (place < positional.size()) return positional[place];
  const Value* found = Find(named, name, budget);
  return found != nullptr ? *found : Value();
}

}  // namespace inlay::jinja
