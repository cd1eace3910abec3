// Profiling a model while it serves.
#ifndef SERVER_SERVICE_PROFILE_H_
#define SERVER_SERVICE_PROFILE_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/run/profiler.h"
#include "server/model/model.h"

namespace inlay {

struct ModelProfile {
  std::string name;
  std::string version;
  ProfileTotals totals;
};

// Blocks for `time`, or until soon after `ends_early` is true. Gives a profile
// of the model, or of each member of an ensemble, if that runs a graph.
std::vector<ModelProfile> ProfileModel(const Model& model,
                                       std::chrono::duration<double> time,
                                       absl::FunctionRef<bool()> ends_early);

}  // namespace inlay

#endif  // SERVER_SERVICE_PROFILE_H_
