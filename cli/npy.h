// NumPy's .npy files. Errors name the file.
#ifndef CLI_NPY_H_
#define CLI_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "inlay/tensor.h"

namespace inlay::cli {

// Reads versions 1 to 3, in either byte order, and in C or Fortran order.
absl::StatusOr<Tensor> ReadNpy(const std::string& path);

// Writes version 1. NumPy has no bfloat16, so `tensor` is of any other type.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor);

}  // namespace inlay::cli

#endif  // CLI_NPY_H_
