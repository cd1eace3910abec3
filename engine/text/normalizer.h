// The first step of tokenising, which rewrites a text: its case, its accents,
// its odd spaces.
#ifndef ENGINE_TEXT_NORMALIZER_H_
#define ENGINE_TEXT_NORMALIZER_H_

#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/json/json.h"
#include "engine/text/aligned_text.h"

namespace inlay::text {

// Immutable once it is built, and so thread-safe.
class Normalizer {
 public:
  // An error is left in its document. `config` is tokenizer_config.json, whose
  // settings for BERT outrank the step's own, as they do in transformers.
  static Normalizer Read(const JsonValue& step, const JsonValue& config);
  // For a folder that has no tokenizer.json.
  static Normalizer ForBert(const JsonValue& config);

  // Puts lowering the case before its other parts.
  void LowercaseFirst();

  absl::StatusOr<AlignedText> Apply(Piece text) const;

 private:
  void AddBert(const JsonValue& part, const JsonValue& config);
  void Add(const JsonValue& part, const JsonValue& config);

  std::vector<std::function<absl::StatusOr<AlignedText>(Piece)>> parts_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_NORMALIZER_H_
