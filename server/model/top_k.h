// An output's k best scores, as text. Triton calls this classification.
#ifndef SERVER_MODEL_TOP_K_H_
#define SERVER_MODEL_TOP_K_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay {

struct TopK {
  Shape shape;
  // Those of a tensor of strings, each "score:index[:label]".
  std::string bytes;
};

// A line too many, such as a header, would give classes their neighbours'
// labels.
absl::Status CheckLabelCount(int64_t labels, int64_t classes);

// No less than the memory that SelectTopK takes, with the copy of its result.
int64_t TopKBytes(const Tensor& scores, bool batched, int64_t count,
                  absl::Span<const std::string> labels);

// The `count` highest of each item of the batch, or if not `batched`, of the
// whole tensor. A tie goes to the lower index, and NaN comes last.
absl::StatusOr<TopK> SelectTopK(const Tensor& scores, bool batched,
                                int64_t count,
                                absl::Span<const std::string> labels);

}  // namespace inlay

#endif  // SERVER_MODEL_TOP_K_H_
