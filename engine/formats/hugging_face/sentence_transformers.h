// The files that sentence-transformers adds to a folder. They have had several
// layouts since its version 0.3, and all are read.
#ifndef ENGINE_FORMATS_HUGGING_FACE_SENTENCE_TRANSFORMERS_H_
#define ENGINE_FORMATS_HUGGING_FACE_SENTENCE_TRANSFORMERS_H_

#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/model_folder.h"

namespace inlay {

// Sets what they say in `folder`, and returns
// config_sentence_transformers.json. A folder may have none of them. An unknown
// module is refused by name.
absl::StatusOr<JsonDocument> ReadSentenceTransformers(FolderFiles& files,
                                                      ModelFolder& folder);

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_SENTENCE_TRANSFORMERS_H_
