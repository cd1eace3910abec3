// Reads TFLite files.
#ifndef ENGINE_FORMATS_TFLITE_READER_H_
#define ENGINE_FORMATS_TFLITE_READER_H_

#include "engine/formats/model_source.h"
#include "engine/graph/graph.h"

namespace inlay {

// As ReadModel.
absl::StatusOr<Graph> ReadTflite(ModelSource& source);

}  // namespace inlay

#endif  // ENGINE_FORMATS_TFLITE_READER_H_
