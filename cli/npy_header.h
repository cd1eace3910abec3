// The header of a .npy file: a Python dictionary that describes the array.
// numpy.lib.format defines it.
#ifndef CLI_NPY_HEADER_H_
#define CLI_NPY_HEADER_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "inlay/data_type.h"
#include "inlay/shape.h"

namespace inlay::cli {

struct NpyHeader {
  DataType type = DataType::kFloat32;
  Shape shape;  // Not yet checked for size.
  bool big_endian = false;
  bool fortran_order = false;
};

// Fails with UNIMPLEMENTED for an array of anything but booleans, integers, and
// floats of up to 64 bits.
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text);

// For a little-endian array in C order, without padding. NumPy has no bfloat16,
// so `type` is any other. Strings are bytes, each padded to `string_width`.
std::string FormatNpyHeader(DataType type, IntSpan shape, size_t string_width);

}  // namespace inlay::cli

#endif  // CLI_NPY_HEADER_H_
