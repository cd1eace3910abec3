// One version of a model, as it is served.
#ifndef SERVER_MODEL_MODEL_H_
#define SERVER_MODEL_MODEL_H_

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/model/client_signature.h"
#include "server/model/queue_policy.h"
#include "server/model/sequence_rules.h"
#include "server/model/servable.h"
#include "server/model/statistics.h"

namespace inference {
class ModelConfig;
}  // namespace inference

namespace inlay {

struct TextModel;

inline constexpr char kImageInput[] = "image";

struct Model {
  // One of the ways to call it.
  struct Interface {
    const Servable& servable;
    const ClientSignature& signature;
  };

  // The alternative, if only that has such an input; or else the main one.
  Interface InterfaceFor(absl::string_view input) const {
    const auto has_input = [&](const ClientSignature& candidate) {
      return std::ranges::count(candidate.inputs.specs, input,
                                &TensorSpec::name) != 0;
    };
    if (alternative && has_input(alternative_signature) &&
        !has_input(signature))
      return {*alternative, alternative_signature};
    return {*servable, signature};
  }

  std::string name;
  std::string version;
  std::string platform;  // The protocol's word for the file format.
  std::unique_ptr<Servable> servable;
  // A Hugging Face folder takes tensors, and text or images. The main servable
  // is for whichever its metadata and its config describe, and this for the
  // other.
  std::unique_ptr<Servable> alternative;
  std::shared_ptr<const TextModel> text;  // Null unless it has a tokeniser.
  bool classifies_images = false;         // From kImageInput.
  // If it is an ensemble, the model of each step.
  std::vector<std::shared_ptr<const Model>> members;
  std::chrono::system_clock::time_point loaded =
      std::chrono::system_clock::now();

  // From its config.pbtxt, or else from the servable.
  ClientSignature signature;
  ClientSignature alternative_signature;
  QueuePolicy queue_policy;
  std::optional<SequenceRules> sequence_rules;
  // The same, as the protocol reports it.
  std::shared_ptr<const inference::ModelConfig> config;

  mutable Statistics statistics;
};

// Keeps a model loaded for as long as a request uses it.
using ModelHandle = std::shared_ptr<const Model>;

}  // namespace inlay

#endif  // SERVER_MODEL_MODEL_H_
