// Traces in the form that OpenTelemetry's collectors take.
#ifndef SERVER_TRACING_OTLP_H_
#define SERVER_TRACING_OTLP_H_

#include <cstdint>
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

// The part of a batch that a collector has not kept. It must not be sent again.
struct Rejection {
  int64_t spans = 0;
  std::string reason;
};

// From the body of a successful reply. One that is not OTLP's rejects nothing.
Rejection RejectionIn(const std::string& reply);

namespace otlp {
class ExportRequest;
}  // namespace otlp

// Writes OTLP's protobuf message. One thread uses it at a time.
class TraceEncoder {
 public:
  // `resource` describes the server.
  explicit TraceEncoder(std::map<std::string, std::string> resource);
  ~TraceEncoder();

  std::string Encode(absl::Span<const Trace> traces);

 private:
  const std::map<std::string, std::string> resource_;
  // Clearing it keeps its thousands of small allocations for the next batch.
  const std::unique_ptr<otlp::ExportRequest> message_;
};

}  // namespace inlay

#endif  // SERVER_TRACING_OTLP_H_
