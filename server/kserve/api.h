// KServe's inference protocol, version 2, with Triton's extensions.
#ifndef SERVER_KSERVE_API_H_
#define SERVER_KSERVE_API_H_

#include "absl/types/span.h"
#include "server/grpc/method.h"
#include "server/http/route.h"

namespace inlay::kserve {

inline constexpr absl::string_view kService = "inference.GRPCInferenceService";

absl::Span<const Route> Routes();
absl::Span<const Method> Methods();

absl::Span<const Route> SharedMemoryRoutes();
absl::Span<const Method> SharedMemoryMethods();

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_API_H_
