// What is known of one inference request, for the log, its trace and its reply.
#ifndef SERVER_TRACING_REQUEST_RECORD_H_
#define SERVER_TRACING_REQUEST_RECORD_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/model/servable.h"
#include "server/model/span.h"
#include "server/tracing/caller.h"
#include "server/tracing/exporter.h"
#include "server/tracing/sampler.h"

namespace inlay {

// What the records of all requests share. Thread-safe.
struct Tracer {
  Tracer(const TraceOptions& options, double slow_ms);

  const std::chrono::duration<double, std::milli> slow;  // 0 is never.
  Sampler sampler;
  const std::unique_ptr<Exporter> exporter;  // Null if there is no collector.
};

// What a request called. Both views must outlive its record.
struct Operation {
  absl::string_view scope;  // HTTP's method, or gRPC's service.
  absl::string_view name;   // The route's pattern, or gRPC's method.
  bool is_grpc = false;
};

// The transport makes it as the request arrives, and the service fills it in.
// Destroying it writes the line and queues the trace, so no path misses them.
// One thread uses it at a time.
//
// It holds no tensor, text or token, nor an error's message, which may quote
// one. Its only text from the client is the id and the `tracestate`.
class RequestRecord {
 public:
  using Clock = Span::Clock;

  // `tracer` must outlive this.
  RequestRecord(Tracer& tracer, Operation operation, Caller caller,
                Clock::time_point arrival = Clock::now());
  RequestRecord(const RequestRecord&) = delete;
  ~RequestRecord();

  // Decides whether it is traced; only the first call counts. Any may be empty.
  // `model` must be one of the server's, and `id` outranks the header's.
  void Identify(const std::string& model, const std::string& version,
                const std::string& id);

  // Null unless it is traced.
  Span* span() const { return span_.get(); }

  // Notes the shapes of those that `specs` names.
  void NoteInputs(absl::Span<const NamedTensor> inputs,
                  absl::Span<const TensorSpec> specs);

  // If the client gave none, one is made up.
  const std::string& id();

  // For the header Server-Timing, with the times so far.
  std::string ServerTiming();

  // If none is set, its client has gone.
  std::optional<absl::StatusCode> status;
  std::optional<RequestTimes> times;  // If it was admitted.
  std::optional<Usage> usage;
  int batch_size = 0;
  int http_status = 0;

 private:
  void WriteLine(Clock::duration total);
  void SendTrace(Clock::time_point end);

  Tracer& tracer_;
  const Operation operation_;
  Caller caller_;
  const Clock::time_point arrival_;
  bool is_identified_ = false;
  std::string model_;
  std::string version_;
  std::string shapes_;
  // Its own span's if it is traced, or else the caller's, if that has one.
  std::optional<TraceParent> place_ = caller_.parent;
  std::unique_ptr<Span> span_;
};

// An entry of the header Server-Timing.
std::string TimingEntry(const char* name, std::chrono::nanoseconds time);

}  // namespace inlay

#endif  // SERVER_TRACING_REQUEST_RECORD_H_
