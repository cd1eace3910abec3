// Traces in the form that OpenTelemetry's collectors take.
#ifndef SERVER_TRACING_OTLP_H_
#define SERVER_TRACING_OTLP_H_

#include <map>
#include <memory>
#include <string>

#include "absl/types/span.h"
#include "server/model/span.h"
#include "server/tracing/caller.h"

namespace inlay {

// The server's part of a trace: one request that has ended.
struct Trace {
  TraceParent place;  // Of its root.
  uint64_t parent_span = 0;
  std::string state;
  std::unique_ptr<Span> root;
};

// As OTLP's protobuf message. `resource` describes the server.
std::string EncodeTraces(absl::Span<const Trace> traces,
                         const std::map<std::string, std::string>& resource);

}  // namespace inlay

#endif  // SERVER_TRACING_OTLP_H_
