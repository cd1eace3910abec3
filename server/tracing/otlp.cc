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
  char big_endian[sizeof(id)];
  for (size_t i = 0; i < sizeof(id); ++i)
    big_endian[i] = static_cast<char>(id >> (56 - 8 * i));
  bytes.append(big_endian, sizeof(id));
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
  SpanWriter(const Trace& trace, std::string& out) : trace_(trace), out_(out) {}

  // With all that is under it.
  void Write(const Span& span, uint64_t id, uint64_t parent) {
    one_span_.Clear();
    otlp::Span& message = *one_span_.add_spans();
    AppendBigEndian(trace_.place.trace_high, *message.mutable_trace_id());
    AppendBigEndian(trace_.place.trace_low, *message.mutable_trace_id());
    AppendBigEndian(id, *message.mutable_span_id());
    if (parent != 0) AppendBigEndian(parent, *message.mutable_parent_span_id());
    message.set_trace_state(trace_.state.data(), trace_.state.size());
    message.set_name(ValidUtf8(span.name));
    message.set_kind(&span == &trace_.root ? otlp::Span::SERVER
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
    one_span_.AppendToString(&out_);
    for (const Span& child : span.children()) Write(child, RandomId(), id);
  }

 private:
  uint64_t UnixNanoseconds(Span::Clock::time_point time) const {
    return (wall_now_.time_since_epoch() + (time - now_)) /
           std::chrono::nanoseconds(1);
  }

  const Trace& trace_;
  std::string& out_;
  otlp::ScopeSpans one_span_;  // Clearing it keeps its allocations.
  const Span::Clock::time_point now_ = Span::Clock::now();
  const std::chrono::system_clock::time_point wall_now_ =
      std::chrono::system_clock::now();
};

}  // namespace

std::string EncodeSpans(const Trace& trace) {
  std::string spans;
  SpanWriter(trace, spans)
      .Write(trace.root, trace.place.span, trace.parent_span);
  return spans;
}

std::string EncodeRequest(const std::map<std::string, std::string>& resource,
                          std::string spans) {
  otlp::ScopeSpans scope;
  scope.mutable_scope()->set_name(kServerName);
  scope.mutable_scope()->set_version(ServerVersion());
  scope.AppendToString(&spans);
  otlp::ExportRequest request;
  otlp::ResourceSpans& process = *request.add_resource_spans();
  for (const auto& [key, value] : resource)
    AddAttribute(key, value, *process.mutable_resource());
  process.set_scope_spans(std::move(spans));
  return request.SerializeAsString();
}

Rejection RejectionIn(const std::string& reply) {
  otlp::ExportResponse response;
  if (!response.ParseFromString(reply)) return {};
  return {.spans = response.partial_success().rejected_spans(),
          .reason = response.partial_success().error_message()};
}

}  // namespace inlay
