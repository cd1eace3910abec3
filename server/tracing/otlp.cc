#include "server/tracing/otlp.h"

#include <chrono>
#include <utility>
#include <variant>

#include "proto/otlp.pb.h"
#include "server/base/text.h"
#include "server/base/version.h"

namespace inlay {
namespace {

void AppendBigEndian(uint64_t id, std::string& bytes) {
  for (int shift = 56; shift >= 0; shift -= 8)
    bytes += static_cast<char>(id >> shift);
}

template <typename Message>
void AddAttribute(const std::string& key,
                  const Span::Attribute::second_type& value, Message& message) {
  otlp::Attribute& attribute = *message.add_attributes();
  attribute.set_key(ValidUtf8(key));
  if (const auto* number = std::get_if<int64_t>(&value)) {
    attribute.mutable_value()->set_int_value(*number);
  } else {
    attribute.mutable_value()->set_string_value(
        ValidUtf8(std::get<std::string>(value)));
  }
}

class SpanWriter {
 public:
  explicit SpanWriter(otlp::ScopeSpans& spans) : spans_(spans) {}

  // With all that is under it.
  void Write(const Trace& trace, const Span& span, uint64_t id,
             uint64_t parent) {
    otlp::Span& message = *spans_.add_spans();
    AppendBigEndian(trace.place.trace_high, *message.mutable_trace_id());
    AppendBigEndian(trace.place.trace_low, *message.mutable_trace_id());
    AppendBigEndian(id, *message.mutable_span_id());
    if (parent != 0) AppendBigEndian(parent, *message.mutable_parent_span_id());
    message.set_trace_state(trace.state);
    message.set_name(ValidUtf8(span.name));
    message.set_kind(&span == trace.root.get() ? otlp::Span::SERVER
                                               : otlp::Span::INTERNAL);
    message.set_start_time_unix_nano(UnixNanoseconds(span.start));
    message.set_end_time_unix_nano(UnixNanoseconds(span.end));
    for (const auto& [key, value] : span.attributes)
      AddAttribute(key, value, message);
    if (span.count > 1) {
      AddAttribute("inlay.count", span.count, message);
      AddAttribute("inlay.busy_ns", span.busy / std::chrono::nanoseconds(1),
                   message);
    }
    if (span.is_error) {
      message.mutable_status()->set_code(otlp::Span::Status::ERROR);
    }
    for (const Span& child : span.children())
      Write(trace, child, RandomId(), id);
  }

 private:
  uint64_t UnixNanoseconds(Span::Clock::time_point time) const {
    return (wall_now_.time_since_epoch() + (time - now_)) /
           std::chrono::nanoseconds(1);
  }

  otlp::ScopeSpans& spans_;
  const Span::Clock::time_point now_ = Span::Clock::now();
  const std::chrono::system_clock::time_point wall_now_ =
      std::chrono::system_clock::now();
};

}  // namespace

Rejection RejectionIn(const std::string& reply) {
  otlp::ExportResponse response;
  if (!response.ParseFromString(reply)) return {};
  return {.spans = response.partial_success().rejected_spans(),
          .reason = response.partial_success().error_message()};
}

TraceEncoder::TraceEncoder(std::map<std::string, std::string> resource)
    : resource_(std::move(resource)),
      message_(std::make_unique<otlp::ExportRequest>()) {}

TraceEncoder::~TraceEncoder() = default;

std::string TraceEncoder::Encode(absl::Span<const Trace> traces) {
  otlp::ExportRequest& request = *message_;
  request.Clear();
  otlp::ResourceSpans& process = *request.add_resource_spans();
  for (const auto& [key, value] : resource_)
    AddAttribute(key, value, *process.mutable_resource());
  otlp::ScopeSpans& spans = *process.add_scope_spans();
  spans.mutable_scope()->set_name(kServerName);
  spans.mutable_scope()->set_version(ServerVersion());
  SpanWriter writer(spans);
  for (const Trace& trace : traces)
    writer.Write(trace, *trace.root, trace.place.span, trace.parent_span);
  return request.SerializeAsString();
}

}  // namespace inlay
