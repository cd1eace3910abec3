// What the APIs know of a model that takes text, and what they may ask of it.
#ifndef SERVER_MODEL_TEXT_MODEL_H_
#define SERVER_MODEL_TEXT_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "engine/formats/hugging_face/text_settings.h"
#include "engine/text/tokenizer.h"

namespace inlay {

struct TextModel {
  // Why it cannot embed or score, though it serves its tensors.
  absl::Status problem;
  std::optional<text::Tokenizer> tokenizer;  // Set whenever `problem` is OK.
  std::shared_ptr<void> charge;              // For its memory.
  TextSettings settings;
  int64_t width = 0;       // Of an embedding, or the number of labels.
  std::string pooling;     // A name to show.
  bool generates = false;  // As generation.h describes.

  // What goes before a text: the prompt of that name, or else the default.
  absl::StatusOr<std::string> Prompt(
      const std::optional<std::string>& name) const;
};

inline constexpr char kTextInput[] = "text";
inline constexpr char kTextPairInput[] = "text_pair";

// A request's parameters. docs/text.md describes them.
inline constexpr char kDimensions[] = "dimensions";
inline constexpr char kMaxPairTokens[] = "max_pair_tokens";
inline constexpr char kNormalize[] = "normalize";
inline constexpr char kPromptName[] = "prompt_name";
inline constexpr char kRawScores[] = "raw_scores";
inline constexpr char kTruncate[] = "truncate";
inline constexpr char kTruncationDirection[] = "truncation_direction";

// In one request. The first is OpenAI's limit too, and the second is 8 KiB for
// each of those.
inline constexpr int64_t kMaxTexts = 2048;
inline constexpr int64_t kMaxRequestTextBytes = 16 << 20;

// A pair counts as one text.
absl::Status CheckTextLimits(int64_t texts, int64_t bytes);

}  // namespace inlay

#endif  // SERVER_MODEL_TEXT_MODEL_H_
