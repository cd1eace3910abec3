#include "engine/json/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 64;  // Real files and requests have under ten levels.

// The parser has no limits of its own.
absl::Status CheckExtent(absl::string_view text, int64_t most_values) {
  int depth = 0;
  int64_t values = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    if (c == ']' || c == '}') --depth;
    if (opens && ++depth > kMaxDepth)
      return Invalid("the JSON is nested over ", kMaxDepth, " levels deep");
    if ((opens || c == ',') && ++values > most_values)
      return Invalid("the JSON has over ", most_values, " values");
  }
  return absl::OkStatus();
}

// Likewise for UBJSON, where a list can claim any number of values that take no
// bytes.
class BoundedBuilder : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  BoundedBuilder(Json& root, size_t most_values)
      : json_sax_dom_parser(root, /*allow_exceptions_=*/false),
        room_(most_values) {}

  // NOLINTBEGIN(readability-identifier-naming): the parser calls these.
  bool start_object(size_t size) {
    return Enter(size) && json_sax_dom_parser::start_object(size);
  }
  bool start_array(size_t size) {
    return Enter(size) && json_sax_dom_parser::start_array(size);
  }
  bool end_object() {
    --depth_;
    return json_sax_dom_parser::end_object();
  }
  bool end_array() {
    --depth_;
    return json_sax_dom_parser::end_array();
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  bool Enter(size_t size) {
    if (size == SIZE_MAX) size = 0;  // It is not stated.
    if (++depth_ > kMaxDepth || size > room_) return false;
    room_ -= size;
    return true;
  }

  int depth_ = 0;
  size_t room_;
};

// From `root` to `target`, such as ".model.vocab[3]". None if it is not within.
std::optional<std::string> PathTo(const Json& root, const Json* target) {
  constexpr size_t kMaxKeyBytes = 100;
  if (&root == target) return "";
  if (!root.is_structured()) return std::nullopt;
  for (auto child = root.begin(); child != root.end(); ++child) {
    const std::optional<std::string> rest = PathTo(*child, target);
    if (!rest) continue;
    return root.is_array()
               ? absl::StrCat("[", child - root.begin(), "]", *rest)
               : absl::StrCat(".", Abridge(child.key(), kMaxKeyBytes), *rest);
  }
  return std::nullopt;
}

std::string Described(const Json& json) {
  if (json.is_string()) return Quote(json.get_ref<const std::string&>());
  if (json.is_array()) return absl::StrCat("a list of ", json.size());
  return json.is_object() ? "an object" : json.dump();
}

}  // namespace

struct JsonValue::Tree {
  Json root;
  std::string name;
  absl::Status status;
};

bool JsonValue::exists() const { return missing_.empty() && !node_->is_null(); }
bool JsonValue::is_string() const { return exists() && node_->is_string(); }
bool JsonValue::is_number() const { return exists() && node_->is_number(); }
bool JsonValue::is_integer() const {
  return exists() && node_->is_number_integer();
}
bool JsonValue::is_list() const { return exists() && node_->is_array(); }
bool JsonValue::is_object() const { return exists() && node_->is_object(); }

JsonValue JsonValue::operator[](absl::string_view key) const {
  if (is_object()) {
    const auto found = node_->find(std::string(key));
    if (found != node_->end()) return {*tree_, *found};
  } else if (exists()) {
    Expected("an object");
  }
  return {*tree_, *node_, absl::StrCat(missing_, ".", key)};
}

std::vector<JsonValue> JsonValue::Items() const {
  std::vector<JsonValue> items;
  if (is_list()) {
    items.reserve(node_->size());
    for (const Json& item : *node_) items.push_back({*tree_, item});
  } else if (exists()) {
    Expected("a list");
  }
  return items;
}

std::vector<std::pair<absl::string_view, JsonValue>> JsonValue::Members()
    const {
  std::vector<std::pair<absl::string_view, JsonValue>> members;
  if (is_object()) {
    for (const auto& [key, value] : node_->get_ref<const Json::object_t&>())
      members.emplace_back(key, JsonValue(*tree_, value));
  } else if (exists()) {
    Expected("an object");
  }
  return members;
}

absl::string_view JsonValue::String(
    std::optional<absl::string_view> otherwise) const {
  if (is_string()) return node_->get_ref<const std::string&>();
  if (exists() || !otherwise) Expected("a string");
  return otherwise.value_or("");
}

bool JsonValue::Bool(std::optional<bool> otherwise) const {
  if (exists() && node_->is_boolean()) return node_->get<bool>();
  if (exists() || !otherwise) Expected("true or false");
  return otherwise.value_or(false);
}

double JsonValue::Number(std::optional<double> otherwise) const {
  if (is_number()) return node_->get<double>();
  if (exists() || !otherwise) Expected("a number");
  return otherwise.value_or(0);
}

int64_t JsonValue::Int(int64_t least, int64_t most,
                       std::optional<int64_t> otherwise) const {
  constexpr int64_t kLargestExact = int64_t{1} << 53;  // Of doubles.
  most = std::min(most, kLargestExact);
  if (is_number()) {
    const double number = Number();
    if (number == std::trunc(number) && number >= static_cast<double>(least) &&
        number <= static_cast<double>(most))
      return static_cast<int64_t>(number);
  }
  if (exists() || !otherwise) {
    Expected(most == kLargestExact
                 ? absl::StrCat("a whole number of at least ", least)
                 : absl::StrCat("a whole number from ", least, " to ", most));
  }
  return otherwise.value_or(least);
}

std::string JsonValue::Path() const {
  const std::string path = PathTo(tree_->root, node_).value_or("") + missing_;
  return path.starts_with('.') ? path.substr(1) : path;
}

void JsonValue::Expected(absl::string_view what) const {
  if (!tree_->status.ok()) return;
  Fail(Invalid("expected ", what, ", got ",
               missing_.empty() ? Described(*node_) : "nothing"));
}

void JsonValue::Fail(const absl::Status& error) const {
  if (!tree_->status.ok() || error.ok()) return;
  tree_->status = error;
  for (const std::string& context : {Path(), tree_->name}) {
    if (!context.empty()) tree_->status = Annotate(tree_->status, context);
  }
}

absl::Status JsonValue::status() const { return tree_->status; }

JsonDocument::JsonDocument() : tree_(std::make_shared<JsonValue::Tree>()) {}

absl::StatusOr<JsonDocument> JsonDocument::Parse(absl::string_view text,
                                                 int64_t most_values) {
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF"))
    return Invalid("it is UTF-16; expected UTF-8");
  INLAY_RETURN_IF_ERROR(CheckExtent(text, most_values));
  JsonDocument document;
  try {
    document.tree_->root = Json::parse(text.begin(), text.end());
  } catch (const Json::exception& error) {
    // "[json.exception.NAME] WHAT; last read: 'TEXT OF ANY LENGTH'".
    constexpr size_t kMaxBytes = 300;
    absl::string_view what = error.what();
    what.remove_prefix(what.find(' ') + 1);
    return Invalid("it is not valid JSON: ",
                   ValidUtf8(Abridge(what.substr(0, what.find("; last read")),
                                     kMaxBytes)));
  }
  return document;
}

absl::StatusOr<JsonDocument> JsonDocument::ParseUbjson(
    absl::string_view bytes) {
  JsonDocument document;
  BoundedBuilder builder(document.tree_->root, bytes.size());
  if (Json::sax_parse(bytes.begin(), bytes.end(), &builder,
                      Json::input_format_t::ubjson))
    return document;
  return Invalid("it is not valid UBJSON, or is truncated");
}

JsonValue JsonDocument::root() const { return {*tree_, tree_->root}; }

void JsonDocument::set_name(std::string name) { tree_->name = std::move(name); }

void JsonDocument::AddDefaults(const JsonValue& defaults) {
  if (!root().is_object()) return;
  for (const auto& [key, value] : defaults.Members())
    tree_->root.emplace(std::string(key), *value.node_);
}

std::string ValidUtf8(absl::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  return Json::parse(JsonString(text));
}

std::string JsonString(absl::string_view text) {
  // Most names need no escaping, and every reply over HTTP has several.
  const auto is_plain = [](char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
  };
  if (std::ranges::all_of(text, is_plain))
    return absl::StrCat("\"", text, "\"");
  return Json(std::string(text))
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inlay
