// One version of a model, as it is served.
#ifndef SERVER_MODEL_H_
#define SERVER_MODEL_H_

#include <memory>
#include <optional>
#include <string>

#include "engine/session.h"
#include "server/model_queue.h"
#include "server/ports.h"
#include "server/sequence_rules.h"
#include "server/statistics.h"

namespace inference {
class ModelConfig;
}  // namespace inference

namespace inlay {

struct Model {
  std::string name;
  std::string version;
  std::string platform;  // The protocol's word for the file format.
  std::unique_ptr<Session> session;

  // From its config.pbtxt, or else from the session.
  Ports ports;
  QueueRules queue_rules;
  std::optional<SequenceRules> sequence_rules;
  // The same, as the protocol reports it.
  std::shared_ptr<const inference::ModelConfig> config;

  mutable ModelQueue queue;
  mutable Statistics statistics;
};

// Keeps a model loaded for as long as a request uses it.
using ModelHandle = std::shared_ptr<const Model>;

}  // namespace inlay

#endif  // SERVER_MODEL_H_
