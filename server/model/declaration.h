// What a model's config tells its backend, before there is a servable to check
// it against.
#ifndef SERVER_MODEL_DECLARATION_H_
#define SERVER_MODEL_DECLARATION_H_
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inlay/tensor.h"

namespace inlay {

struct DeclaredTensor {
  // `usual`, with whatever this gives in its place.
  TensorSpec Over(TensorSpec usual) const {
    usual.name = name;
    usual.type = type.value_or(usual.type);
    if (shape) usual.dims.emplace();
    for (const int64_t size : shape.value_or(Shape()))
      usual.dims->push_back({size});
    return usual;
  }

  std::string name;
  std::optional<DataType> type;
  // As the servable sees it: reshaped, and with the batch's axis.
  std::optional<Shape> shape;
  bool is_optional = false;
};

// One call of a *member* of an ensemble.
struct DeclaredStep {
  bool operator==(const DeclaredStep&) const = default;

  std::string model;
  std::string version;  // Empty for the newest.
  // From the member's names for tensors to the ensemble's.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

struct Declaration {
  std::string first_input() const {
    return inputs.empty() ? "" : inputs[0].name;
  }

  // Whether its outputs leave out the axis of items, which is the first of
  // `rank`. It then takes one item at a time.
  bool gives_one_item(size_t rank) const {
    return max_batch == 0 && !outputs.empty() && outputs[0].shape &&
           outputs[0].shape->size() + 1 == rank;
  }

  std::string backend;  // Or else its platform. It may be empty.
  int64_t max_batch = 0;
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
  std::vector<DeclaredStep> steps;
};

// The backends that only a config can choose.
inline constexpr char kEnsembleName[] = "ensemble";
inline constexpr char kImagePreprocessorName[] = "image_preprocessor";
inline constexpr char kTokenizerName[] = "tokenizer";

}  // namespace inlay

#endif  // SERVER_MODEL_DECLARATION_H_
