// A model's inputs, from the command line's flags. Results are in the order of
// `specs`; whether their shapes suit the model is the engine's to say.
#ifndef CLI_INPUTS_H_
#define CLI_INPUTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay::cli {

// One request's.
using Inputs = std::vector<NamedTensor>;

int64_t ByteSize(const Inputs& inputs);

// Lists of strings from `texts`, each "NAME=TEXT". A name may be repeated.
absl::StatusOr<Inputs> TextInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> texts);

// Reads every input from `files`, each "NAME=FILE.npy". An array of another
// type is converted, with a note, if its values allow. An input of strings
// is read from a file of text, a line for each, and may be left out. An image's
// file is sent as it is.
absl::StatusOr<Inputs> ReadInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> files);

// Reads those in `files` likewise, and generates the rest: floats from a fixed
// seed, and 1 for other types, which is valid as a mask, an id or a size.
//
// A generated input takes its shape from `shapes`, each "NAME=1x16", or else
// from the model. There, an open axis takes the size that another input gives
// to the same axis name, or else 1, with a note.
absl::StatusOr<Inputs> MakeInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> files,
                                  absl::Span<const std::string> shapes);

// Like MakeInputs, but a shape may be any ShapePattern. Returns the inputs for
// each draw, and at least one.
absl::StatusOr<std::vector<Inputs>> DrawInputs(
    absl::Span<const TensorSpec> specs, absl::Span<const std::string> files,
    absl::Span<const std::string> shapes);

}  // namespace inlay::cli

#endif  // CLI_INPUTS_H_
