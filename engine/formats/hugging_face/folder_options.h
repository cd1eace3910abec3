// What a Hugging Face folder leaves to whoever loads it.
#ifndef ENGINE_FORMATS_HUGGING_FACE_FOLDER_OPTIONS_H_
#define ENGINE_FORMATS_HUGGING_FACE_FOLDER_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inlay {

// How the vectors of a text's tokens become one.
enum class Pooling : uint8_t {
  kFirst,  // That of the [CLS] token.
  kLast,
  kMax,
  kMean,
  kMeanSqrtLength,  // Their sum, over the root of their number.
  kWeightedMean     // By their positions, from 1.
};

// The names that a flag or a config may give.
inline constexpr std::pair<const char*, Pooling> kPoolingNames[] = {
    {"cls", Pooling::kFirst},
    {"last", Pooling::kLast},
    {"max", Pooling::kMax},
    {"mean", Pooling::kMean}};

// Of an export. The usual one's `variant` is empty.
inline std::string OnnxFileName(const std::string& variant) {
  if (variant.empty()) return "model.onnx";
  return variant.ends_with(".onnx") ? variant : "model_" + variant + ".onnx";
}

struct FolderOptions {
  // Differs whenever the options do.
  std::string Key() const {
    return absl::StrCat(pooling ? static_cast<int>(*pooling) : -1, " ",
                        adds_text_output, generates, " ", onnx_variant);
  }

  std::optional<Pooling> pooling;  // In place of the folder's own.
  // "quantized" or "model_quantized.onnx", to read that export and no other
  // weights.
  std::string onnx_variant;

  // Whether the graph gets a last output, kTextOutput, if the folder says how
  // to make it: the embedding or the logits of one text with no padding. Where
  // a prompt is left out of the pooling, it gets a last input too.
  bool adds_text_output = false;
  // Whether a language model's graph is that of generation_settings.h.
  bool generates = false;
};

// Those of an image classifier.
inline constexpr char kPixelInput[] = "pixel_values";
inline constexpr char kLogitsOutput[] = "logits";

inline constexpr char kTextOutput[] = "inlay.text";  // Float32 [1, width].
// Int64 [1]: how many of the first tokens are the prompt's.
inline constexpr char kPromptTokensInput[] = "inlay.prompt_tokens";

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_FOLDER_OPTIONS_H_
