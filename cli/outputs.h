// Showing and saving a model's outputs.
#ifndef CLI_OUTPUTS_H_
#define CLI_OUTPUTS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay::cli {

// Prints each output's type, shape and first values, with any label that
// `specs` have for the largest. Unless `dir` is empty, saves them there too,
// creating it if need be.
absl::Status ReportOutputs(absl::Span<const NamedTensor> outputs,
                           absl::Span<const TensorSpec> specs,
                           const std::string& dir);

}  // namespace inlay::cli

#endif  // CLI_OUTPUTS_H_
