// An ensemble's steps, joined by their tensors and checked against its members.
#ifndef SERVER_BACKENDS_ENSEMBLE_GRAPH_H_
#define SERVER_BACKENDS_ENSEMBLE_GRAPH_H_
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/model/declaration.h"
#include "server/model/model.h"

namespace inlay {

struct EnsembleGraph {
  // Where only one of two models batches, Triton passes a batch of one as its
  // item, and an item as a batch of one.
  enum class BatchAxis : uint8_t { kKept, kAdded, kDropped };

  // One use of one of the ensemble's tensors.
  struct Read {
    size_t tensor;
    BatchAxis axis = BatchAxis::kKept;
  };

  struct Step {
    struct Input {
      std::string name;  // The member's.
      Read read;
    };
    struct Output {
      size_t index;  // In the member's client signature.
      size_t tensor;
    };

    const Model& model;
    Model::Interface interface;
    std::string label;  // For errors.
    std::vector<Input> inputs;
    std::vector<Output> outputs;
    size_t first_state = 0;  // Its member's states, among the ensemble's.
    size_t states = 0;
  };

  // `members` has the model of each of the config's steps, and those must
  // outlive the result.
  static absl::StatusOr<EnsembleGraph> Build(
      const Declaration& config, absl::Span<const ModelHandle> members);

  Signature signature;
  // For each tensor, the steps that read it, once for each time. The first
  // tensors are the signature's inputs.
  std::vector<std::vector<size_t>> readers;
  std::vector<Step> steps;    // Each is after those that it reads from.
  std::vector<Read> results;  // For the signature's outputs.
};

// The tensor as its reader takes it.
Tensor WithBatchAxis(const Tensor& tensor, EnsembleGraph::BatchAxis axis);

}  // namespace inlay

#endif  // SERVER_BACKENDS_ENSEMBLE_GRAPH_H_
