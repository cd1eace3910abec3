// How tokenizer.json lists the parts of one step, such as its normalisers.
#ifndef ENGINE_TEXT_PARTS_H_
#define ENGINE_TEXT_PARTS_H_

#include <cstddef>
#include <vector>

#include "absl/strings/string_view.h"
#include "engine/json/json.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay::text {

// A step is absent, or one part, or a "Sequence" that has more under `list`.
inline std::vector<JsonValue> PartsOf(const JsonValue& step,
                                      absl::string_view list) {
  constexpr size_t kMaxParts = 64;  // Published files have under ten.
  if (!step.exists()) return {};
  if (step["type"].String() != "Sequence") return {step};
  std::vector<JsonValue> parts;
  for (const JsonValue& item : step[list].Items()) {
    for (const JsonValue& part : PartsOf(item, list)) parts.push_back(part);
    if (parts.size() <= kMaxParts) continue;
    step.Fail(Invalid("it has over ", kMaxParts, " parts"));
    return {};
  }
  return parts;
}

inline void RefusePart(const JsonValue& part) {
  part.Fail(Unsupported("the type ", Quote(part["type"].String()),
                        " is not supported"));
}

// Text that a part puts into what it is given.
inline std::string InsertedText(const JsonValue& text) {
  constexpr size_t kMaxBytes =
      64;  // Published files insert a character or two.
  if (text.String().size() <= kMaxBytes) return std::string(text.String());
  text.Fail(Invalid("it is over the limit of ", kMaxBytes, " bytes"));
  return "";
}

// Parts that each lengthen a text could together fill the memory. NFKD, the
// worst of the published ones, gives 11 times the bytes.
inline absl::Status CheckGrowth(size_t before, size_t after) {
  constexpr size_t kMaxGrowth = 16;
  constexpr size_t kSlack = 1024;
  if (after <= before * kMaxGrowth + kSlack) return absl::OkStatus();
  return Invalid("the tokeniser makes it over ", kMaxGrowth, " times as long");
}

}  // namespace inlay::text

#endif  // ENGINE_TEXT_PARTS_H_
