// preprocessor_config.json: how transformers prepares an image for a model.
#ifndef ENGINE_FORMATS_HUGGING_FACE_IMAGE_PROCESSOR_H_
#define ENGINE_FORMATS_HUGGING_FACE_IMAGE_PROCESSOR_H_
#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/folder_files.h"
#include "engine/image/preprocessing.h"

namespace inlay {

inline constexpr char kImageProcessorFile[] = "preprocessor_config.json";

// The file names a class of transformers, which gives what it leaves out. If it
// names none, the `model_type` of config.json does.
absl::StatusOr<image::Preprocessing> ReadImageProcessor(
    FolderFiles& files, const std::string& name = kImageProcessorFile,
    absl::string_view model_type = "");

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_IMAGE_PROCESSOR_H_
