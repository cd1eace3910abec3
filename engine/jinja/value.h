// The values of a template, which behave as Python's do.
#ifndef ENGINE_JINJA_VALUE_H_
#define ENGINE_JINJA_VALUE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace inlay::jinja {

// Thrown within this folder only. Template turns it into a status.
struct Error {
  std::string message;
};

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw Error{absl::StrCat(parts...)};
}

// Set in each character that a user typed, so that wherever the template puts
// it, it is still known to be theirs.
inline constexpr char32_t kFromUser = 0x8000'0000;

// Comparisons ignore that bit. The standard chose the names.
// NOLINTBEGIN(readability-identifier-naming)
struct TextTraits : std::char_traits<char32_t> {
  static bool eq(char32_t a, char32_t b) { return ((a ^ b) & ~kFromUser) == 0; }
  static bool lt(char32_t a, char32_t b) {
    return (a & ~kFromUser) < (b & ~kFromUser);
  }
  static int compare(const char32_t* a, const char32_t* b, size_t count);
  static const char32_t* find(const char32_t* text, size_t count, char32_t c);
};
// NOLINTEND(readability-identifier-naming)
using Text = std::basic_string<char32_t, TextTraits>;

// `utf8` is valid. Each character gets the bits of `mark`.
Text TextOf(absl::string_view utf8, char32_t mark = 0);
std::string Utf8Of(const Text& text);

// Bounds the time and the memory of one rendering. A unit is a character.
class Budget {
 public:
  // For evaluating a node, or making a value.
  static constexpr size_t kStep = 32;

  // It has `more` than a short chat needs.
  explicit Budget(size_t more) : left_((4 << 20) + more) {}

  void Spend(size_t units);

 private:
  size_t left_;
};

class Value;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;

struct Arguments;
using Function = std::function<Value(const Arguments&)>;

// Copies share their contents. Only a namespace can change, and no value can
// hold one, so there are no cycles.
class Value {
 public:
  struct Undefined {};
  struct None {};
  struct Namespace {
    std::shared_ptr<Dict> members;
  };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Value(None none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(int64_t number) : data_(number) {}
  Value(Text text) : data_(std::make_shared<const Text>(std::move(text))) {}
  Value(List items);
  Value(Dict members);
  Value(Namespace space) : data_(std::move(space)) {}
  // NOLINTEND(google-explicit-constructor)
  explicit Value(Function function)
      : data_(std::make_shared<const Function>(std::move(function))) {}

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(data_);
  }
  // Of a Text, a List, a Dict or a Function; or null.
  template <typename T>
  const T* As() const {
    const auto* found = std::get_if<std::shared_ptr<const T>>(&data_);
    return found != nullptr ? found->get() : nullptr;
  }
  Dict* AsNamespace() const {
    return Is<Namespace>() ? std::get<Namespace>(data_).members.get() : nullptr;
  }

  // These fail if it is of another kind.
  int64_t Integer() const;
  const Text& String() const;

  bool IsTrue() const;
  bool Equals(const Value& other, Budget& budget) const;
  bool Contains(const Value& part, Budget& budget) const;
  // What a loop goes through.
  List Items(Budget& budget) const;
  // Undefined if it has none such.
  Value At(const Value& key, Budget& budget) const;

  // As it is printed. A list or a dict must go through tojson.
  Text ToText(Budget& budget) const;
  // With no `indent`, on one line.
  void AppendJson(const Value& indent, int level, Budget& budget,
                  Text& json) const;

  const char* kind() const;

 private:
  void Hold(const Value& part);

  std::variant<Undefined, None, bool, int64_t, std::shared_ptr<const Text>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>,
               Namespace, std::shared_ptr<const Function>>
      data_;
  int depth_ = 0;
};

// Null if there is none.
const Value* Find(const Dict& dict, absl::string_view key, Budget& budget);
void Set(Dict& dict, const std::string& key, Value value, Budget& budget);

struct Arguments {
  // By its place or its name; undefined if it is not given.
  Value Get(size_t place, absl::string_view name = "") const;

  Budget& budget;
  List positional = {};
  Dict named = {};
};

}  // namespace inlay::jinja

#endif  // ENGINE_JINJA_VALUE_H_
