#include "engine/graph/forest_node.h"

#include <utility>

#include "engine/tensor/status.h"
#include "engine/trees/layout.h"

namespace inlay {

absl::StatusOr<ValueId> AddForest(Expansion& nodes, ValueId x,
                                  const Forest& forest) {
  INLAY_ASSIGN_OR_RETURN(LaidOutForest laid_out, LayOut(forest));
  const ForestSizes& sizes = laid_out.sizes;
  return nodes.Add(
      "inlay.Forest", {x, nodes.Constant(std::move(laid_out.bytes))},
      {{"features", sizes.features},
       {"columns", sizes.columns},
       {"trees", sizes.trees},
       {"targets", sizes.targets},
       {"steps", sizes.steps},
       {"doubles", int64_t{forest.sum_type == DataType::kFloat64}}});
}

}  // namespace inlay
