// Short ways to make and pass on errors.
#ifndef ENGINE_TENSOR_STATUS_H_
#define ENGINE_TENSOR_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace inlay {

// The input breaks its specification.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The input is valid, but Inlay does not implement it.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Returns the error `status` with "context: " before its message.
inline absl::Status Annotate(const absl::Status& status,
                             absl::string_view context) {
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace inlay

#define INLAY_RETURN_IF_ERROR(...)                                     \
  do {                                                                 \
    if (absl::Status inlay_status = (__VA_ARGS__); !inlay_status.ok()) \
      return inlay_status;                                             \
  } while (false)

// Declares or assigns `target` from a StatusOr, or returns its error.
#define INLAY_ASSIGN_OR_RETURN(target, ...) \
  INLAY_ASSIGN_VIA(INLAY_JOIN(inlay_result_, __LINE__), target, __VA_ARGS__)

#define INLAY_ASSIGN_VIA(result, target, ...)          \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
#define INLAY_JOIN(a, b) INLAY_JOIN_EXPANDED(a, b)
#define INLAY_JOIN_EXPANDED(a, b) a##b

#endif  // ENGINE_TENSOR_STATUS_H_
