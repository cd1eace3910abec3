// Reading a Hugging Face tokeniser's files.
#ifndef SERVER_BACKENDS_TOKENIZER_H_
#define SERVER_BACKENDS_TOKENIZER_H_
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/text/tokenizer.h"

namespace inlay {

absl::StatusOr<text::Tokenizer> ReadTokenizer(const ModelFolder& folder,
                                              FolderFiles& files);

}  // namespace inlay

#endif  // SERVER_BACKENDS_TOKENIZER_H_
