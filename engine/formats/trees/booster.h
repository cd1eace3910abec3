// What XGBoost's and LightGBM's own files hold: a forest, and an objective that
// says what its sums mean.
#ifndef ENGINE_FORMATS_TREES_BOOSTER_H_
#define ENGINE_FORMATS_TREES_BOOSTER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engine/formats/model_source.h"
#include "engine/graph/graph.h"
#include "engine/trees/forest.h"

namespace inlay {

struct Booster {
  // From a sum to a prediction.
  enum class Link : uint8_t {
    kIdentity,
    kSigmoid,
    kSoftmax,
    kExp,
    kSoftplus,
    kSignedSquare,
    kStep
  };
  // Which class a prediction names, if any.
  enum class Classes : uint8_t { kNone, kSecondOfTwo, kEach };

  Forest forest;  // The input has its `features`, and is of its sums' type.
  double divisor = 1;  // Of the sums, before the link.
  Link link = Link::kIdentity;
  Classes classes = Classes::kNone;
};

// A row of a library's table.
struct Objective {
  absl::string_view name;
  Booster::Link link = Booster::Link::kIdentity;
  Booster::Classes classes = Booster::Classes::kNone;
};

absl::StatusOr<Graph> ReadXgboost(ModelSource& source);
absl::StatusOr<Graph> ReadLightGbm(ModelSource& source);

// For those two. Reading charges for the forest that will be made, too.
absl::StatusOr<std::string> ReadBoosterFile(ModelSource& source);
absl::StatusOr<Graph> GraphOf(const Booster& booster,
                              const ModelSource& source);

}  // namespace inlay

#endif  // ENGINE_FORMATS_TREES_BOOSTER_H_
