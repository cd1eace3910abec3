// What the small files of a Hugging Face folder say: those of transformers, and
// of sentence-transformers, which adds *modules* after the encoder.
#ifndef ENGINE_FORMATS_HUGGING_FACE_MODEL_FOLDER_H_
#define ENGINE_FORMATS_HUGGING_FACE_MODEL_FOLDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/folder_files.h"
#include "engine/formats/hugging_face/folder_options.h"
#include "engine/formats/hugging_face/generation_settings.h"
#include "engine/formats/hugging_face/text_settings.h"
#include "engine/image/preprocessing.h"
#include "engine/json/json.h"

namespace inlay {

struct ModelFolder {
  // Paths are within the folder, and those of subfolders end with a slash.
  struct Module {
    enum class Kind : uint8_t { kDense, kLayerNorm, kNormalize };

    Kind kind;
    std::string subfolder;
    JsonDocument config;
  };

  std::string subfolder;  // Of the encoder's files. It is usually empty.
  JsonDocument config;
  JsonDocument tokenizer_config;
  std::string tokenizer_file;  // Empty if it has none.

  // Just one of these has the weights.
  std::string onnx_file;
  std::vector<std::string> safetensors_files;

  // Whether the result is that of the encoder's own classifier. If not, these
  // make it of the tokens' vectors:
  bool has_classifier = false;
  std::vector<Pooling> poolings;  // Joined end to end. Empty if unknown.
  std::string lacks_pooling;      // Why, if it is.
  bool pools_prompt = true;
  std::vector<Module> modules;
  std::optional<int64_t> kept_dimensions;

  TextSettings text;
  // Set for an image classifier. Of `text` it has only what concerns labels.
  std::optional<image::Preprocessing> image;
  // Set for a language model, unless it is pooled.
  std::optional<GenerationSettings> generation;
};

// It asks `files` for all that the graph and the tokeniser will need.
absl::StatusOr<ModelFolder> ReadModelFolder(FolderFiles& files,
                                            const FolderOptions& options);

// For a folder that need hold only a tokeniser.
absl::StatusOr<ModelFolder> ReadTokenizerFolder(FolderFiles& files);

// Judges by the names of its files. A bare ONNX export counts only with a
// tokeniser beside it, or if it classifies images, a preprocessor.
bool IsModelFolder(const std::string& path, const std::string& onnx_variant);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_MODEL_FOLDER_H_
