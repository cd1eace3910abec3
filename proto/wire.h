// How the protocol spells element types and lays out raw tensors.
#ifndef PROTO_WIRE_H_
#define PROTO_WIRE_H_

#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "inlay/tensor.h"

namespace inlay {

// Protobuf cannot parse or serialise a longer message.
inline constexpr int kMaxMessageBytes = std::numeric_limits<int>::max();

// Fails with RESOURCE_EXHAUSTED past kMaxMessageBytes. Every message of
// unbounded size is checked, since gRPC aborts on one that it cannot serialise.
// `kind` is "request" or "reply".
absl::Status CheckMessageSize(absl::string_view kind, size_t bytes);

// "FP32", "INT64", "BOOL", "BYTES".
const char* WireName(DataType type);

// None for an unknown name.
std::optional<DataType> TypeFromWireName(absl::string_view name);

// Fails if `tensor` is boolean and holds a byte other than 0 or 1.
absl::Status CheckBools(const Tensor& tensor);

// A tensor that refers to `raw` without copying. Fails unless `raw` is a valid
// tensor of this type and shape. `owner` keeps `raw` alive; with none, the
// caller does. It must be aligned for the type, as a whole std::string is:
// libstdc++ keeps characters on the heap, or in a union with a size_t.
absl::StatusOr<Tensor> WrapRaw(DataType type, IntSpan shape,
                               absl::string_view raw,
                               std::shared_ptr<const void> owner = {});

}  // namespace inlay

#endif  // PROTO_WIRE_H_
