// The outputs of classifiers, as the converters of scikit-learn and its kin
// write them.
#ifndef ENGINE_FORMATS_ONNX_CLASSES_H_
#define ENGINE_FORMATS_ONNX_CLASSES_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "engine/graph/graph.h"

namespace inlay {

// Drops each ZipMap, which makes a map from labels to scores of every row, and
// gives the matrix itself those labels. Returns the outputs that this made
// tensors of, by name.
absl::flat_hash_set<std::string> LabelClasses(Graph& graph);

}  // namespace inlay

#endif  // ENGINE_FORMATS_ONNX_CLASSES_H_
