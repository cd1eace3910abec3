// The files of a folder whose model generates text, and the last steps in
// making its graph.
#ifndef ENGINE_FORMATS_HUGGING_FACE_GENERATION_H_
#define ENGINE_FORMATS_HUGGING_FACE_GENERATION_H_

#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/graph/graph.h"

namespace inlay {

inline constexpr char kGenAiConfigFile[] = "genai_config.json";

// `folder` has its config, which may be empty, and its tokeniser's. `genai` is
// ONNX Runtime GenAI's config, which may be empty instead.
absl::StatusOr<GenerationSettings> ReadGenerationSettings(
    FolderFiles& files, const ModelFolder& folder, const JsonDocument& genai);

// Has an export's attention use the KV cache, in place of its past and its
// mask.
absl::Status UseKvCache(const ModelFolder& folder, Graph& graph);

// Gives a graph that uses the cache, and has logits, its GeneratorOutputs.
absl::Status SetGeneratorOutputs(Graph& graph);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_GENERATION_H_
