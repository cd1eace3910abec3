// Traces in the form that OpenTelemetry's collectors take.
#ifndef SERVER_TRACING_OTLP_H_
#define SERVER_TRACING_OTLP_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "server/model/span.h"
#include "server/tracing/caller.h"

namespace inlay {

// The server's part of a trace: one request that has ended.
struct Trace {
  TraceParent place;  // Of its root.
  uint64_t parent_span = 0;
  absl::string_view state;
  const Span& root;
};

// Such results may be joined.
std::string EncodeSpans(const Trace& trace);

// The body of a post, from those. `resource` describes the server.
std::string EncodeRequest(const std::map<std::string, std::string>& resource,
                          std::string spans);

// The part of a batch that a collector has not kept. It must not be sent again.
struct Rejection {
  int64_t spans = 0;
  std::string reason;
};

// From the body of a successful reply. One that is not OTLP's rejects nothing.
Rejection RejectionIn(const std::string& reply);

}  // namespace inlay

#endif  // SERVER_TRACING_OTLP_H_
