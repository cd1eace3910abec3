// Reads JSON into typed values, with errors that name the field.
//
//   INLAY_ASSIGN_OR_RETURN(const JsonDocument config,
//   JsonDocument::Parse(text)); const int64_t layers = config["layers"].Int(1,
//   1000); const bool bias = config["bias"].Bool(/*otherwise=*/true);
//   INLAY_RETURN_IF_ERROR(config.status());
#ifndef ENGINE_JSON_JSON_H_
#define ENGINE_JSON_JSON_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inlay {

// A place in a document, which must outlive it and the strings that it gives.
//
// Null counts as absent, and so does any member of what is absent. A getter
// that finds the wrong kind, or finds nothing and has no default, records an
// error in the document, and returns a value that is within its range.
class JsonValue {
 public:
  bool exists() const;
  bool is_string() const;
  bool is_number() const;
  bool is_integer() const;
  bool is_list() const;
  bool is_object() const;

  JsonValue operator[](absl::string_view key) const;
  // Both are empty if it is absent.
  std::vector<JsonValue> Items() const;
  std::vector<std::pair<absl::string_view, JsonValue>> Members() const;

  absl::string_view String(
      std::optional<absl::string_view> otherwise = {}) const;
  bool Bool(std::optional<bool> otherwise = {}) const;
  double Number(std::optional<double> otherwise = {}) const;
  int64_t Int(int64_t least, int64_t most,
              std::optional<int64_t> otherwise = {}) const;

  // Records that it should have been `what`, such as "a list of two".
  void Expected(absl::string_view what) const;
  // Records `error`, after the name of this place.
  void Fail(const absl::Status& error) const;
  // The document's first error.
  absl::Status status() const;

 private:
  friend class JsonDocument;
  struct Tree;

  JsonValue(Tree& tree, const nlohmann::json& node, std::string missing = {})
      : tree_(&tree), node_(&node), missing_(std::move(missing)) {}

  std::string Path() const;

  Tree* tree_;
  const nlohmann::json*
      node_;             // If it is missing, the last that its path reaches,
  std::string missing_;  // and the rest of the path.
};

// One thread uses it at a time.
class JsonDocument {
 public:
  // Each takes no more than this while its document lives, besides its text.
  static constexpr int64_t kBytesPerValue = 128;

  // An error gives the line and column. A byte-order mark is skipped.
  static absl::StatusOr<JsonDocument> Parse(absl::string_view text,
                                            int64_t most_values = INT64_MAX);

  // Universal Binary JSON.
  static absl::StatusOr<JsonDocument> ParseUbjson(absl::string_view bytes);

  JsonDocument();  // Everything in it is absent.

  JsonValue root() const;
  JsonValue operator[](absl::string_view key) const { return root()[key]; }
  absl::Status status() const { return root().status(); }

  // Puts `name` before each error's message.
  void set_name(std::string name);

  // Adds each member of the object `defaults` that its root leaves out. One
  // that is null stays so. It does nothing unless its root is an object.
  void AddDefaults(const JsonValue& defaults);

 private:
  std::shared_ptr<JsonValue::Tree> tree_;
};

// `text` with U+FFFD for whatever is not UTF-8, which the protocols and
// Prometheus all insist on.
std::string ValidUtf8(absl::string_view text);

// Likewise, escaped and in quotes.
std::string JsonString(absl::string_view text);

}  // namespace inlay

#endif  // ENGINE_JSON_JSON_H_
