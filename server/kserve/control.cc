#include "server/kserve/control.h"

#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay::kserve {

void LoadCall::AddParameter(const std::string& key,
                            std::optional<std::string> value) {
  if (key != "config") {
    error.Update(Unsupported("the parameter ", Quote(key), " is not supported",
                             key.starts_with("file:")
                                 ? "; put the model's files in the folder"
                                 : ""));
  } else if (value) {
    config = *std::move(value);
  } else {
    error.Update(
        Invalid("expected the parameter \"config\" to be a string of JSON"));
  }
}

absl::Status LoadCall::Run(Service& service) const {
  const absl::Status status =
      error.ok() ? service.loader().Load(model, config) : error;
  if (status.ok() || !service.policies().tritons_words) return status;
  const std::string words = absl::StrCat("failed to load ", Quote(model));
  if (!absl::IsUnimplemented(error)) return Annotate(status, words);
  return absl::InternalError(absl::StrCat(
      words, ", failed to poll from model repository: ", error.message()));
}

}  // namespace inlay::kserve
