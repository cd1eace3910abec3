// What a request's headers say of where it comes from.
#ifndef SERVER_TRACING_CALLER_H_
#define SERVER_TRACING_CALLER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "server/net/headers.h"

namespace inlay {

// A request's id is cut to this, which has room for a UUID or a trace's id.
inline constexpr size_t kMaxIdBytes = 100;

// A place in a trace, as in W3C's Trace Context. Zero is no valid id.
struct TraceParent {
  // None unless it is a valid `traceparent` header.
  static std::optional<TraceParent> Parse(absl::string_view header);
  std::string ToString() const;
  std::string TraceId() const;  // In hexadecimal.

  uint64_t trace_high = 0;
  uint64_t trace_low = 0;
  uint64_t span = 0;
  bool sampled = false;
};

struct Caller {
  static Caller Of(const Headers& headers);

  std::optional<TraceParent> parent;
  std::string trace_state;
  std::string request_id;  // From X-Request-Id.
};

// Never zero. It is unique, but no secret.
uint64_t RandomId();

}  // namespace inlay

#endif  // SERVER_TRACING_CALLER_H_
