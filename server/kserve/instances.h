// A request of KServe's protocol v1, as the message of v2. Its body has a list
// of *instances*, which are the items of a batch, with no names, types or
// shapes.
#ifndef SERVER_KSERVE_INSTANCES_H_
#define SERVER_KSERVE_INSTANCES_H_
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/inference.pb.h"
#include "server/model/model.h"

namespace inlay::kserve {

// Returns the number of instances. Every input becomes raw.
absl::StatusOr<int64_t> ReadInstances(absl::string_view json,
                                      const Model& model,
                                      inference::ModelInferRequest& request);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_INSTANCES_H_
