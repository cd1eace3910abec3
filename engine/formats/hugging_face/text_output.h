// The nodes that turn an encoder's result into one text's embedding or logits.
#ifndef ENGINE_FORMATS_HUGGING_FACE_TEXT_OUTPUT_H_
#define ENGINE_FORMATS_HUGGING_FACE_TEXT_OUTPUT_H_

#include "engine/formats/hugging_face/model_folder.h"
#include "engine/graph/graph.h"
#include "engine/system/memory_budget.h"

namespace inlay {

// As FolderOptions::adds_text_output describes. With no pooling to go by, it
// adds nothing.
absl::Status AddTextOutput(const ModelFolder& folder, FolderFiles& files,
                           MemoryBudget::Charge& charge, Graph& graph);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_TEXT_OUTPUT_H_
