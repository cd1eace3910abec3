// Finds the model for a text API's request, which need not name one.
#ifndef SERVER_TEXT_API_CHOOSE_MODEL_H_
#define SERVER_TEXT_API_CHOOSE_MODEL_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/service/service.h"

namespace inlay {

enum class TextTask : uint8_t {
  kEmbed,
  kRerank,    // It gives one score.
  kClassify,  // It gives any number.
  kTokenize,
  kGenerate,
  kClassifyImage  // Its "text" is a file.
};

// OWNER/ may come before the name, as on the hub.
absl::StatusOr<ModelHandle> FindModel(Service& service, const std::string& name,
                                      const std::string& version = "");

// That model, or with no name, the only one that fits the task. For a task of
// text it has a `text`, with a tokeniser.
absl::StatusOr<ModelHandle> ChooseModel(Service& service,
                                        const std::string& name, TextTask task,
                                        const std::string& version = "");

}  // namespace inlay

#endif  // SERVER_TEXT_API_CHOOSE_MODEL_H_
