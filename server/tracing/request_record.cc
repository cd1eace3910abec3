#include "server/tracing/request_record.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/tensor/quote.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inlay {
namespace {

std::string Milliseconds(std::chrono::nanoseconds time) {
  const int64_t micros = time / std::chrono::microseconds(1);
  return absl::StrCat(micros / 1000, ".",
                      absl::Dec(micros % 1000, absl::kZeroPad3));
}

std::string NameOf(const Operation& operation) {
  return absl::StrCat(operation.scope, operation.is_grpc ? "/" : " ",
                      operation.name);
}

// The fields of one line, and their text.
class LineFields {
 public:
  void AddText(const char* name, std::string text) {
    if (!text.empty())
      fields_.push_back({name, texts_.emplace_back(std::move(text))});
  }
  void AddNumber(const char* name, const absl::AlphaNum& number) {
    fields_.push_back(
        {name, texts_.emplace_back(number.Piece()), /*is_number=*/true});
  }

  absl::Span<const LogField> fields() const { return fields_; }

 private:
  std::deque<std::string> texts_;
  std::vector<LogField> fields_;
};

}  // namespace

std::string TimingEntry(const char* name, std::chrono::nanoseconds time) {
  return absl::StrCat(name, ";dur=", Milliseconds(time));
}

Tracer::Tracer(const TraceOptions& options, double slow_ms)
    : slow(slow_ms),
      sampler(options.url.empty() ? Sampling{.on = false} : options.sampling),
      exporter(options.url.empty() ? nullptr
                                   : std::make_unique<Exporter>(options)) {}

RequestRecord::RequestRecord(Tracer& tracer, Operation operation, Caller caller,
                             Clock::time_point arrival)
    : tracer_(tracer),
      operation_(operation),
      caller_(std::move(caller)),
      arrival_(arrival) {}

RequestRecord::~RequestRecord() {
  Identify("", "", "");
  const Clock::time_point end = Clock::now();
  WriteLine(end - arrival_);
  if (span_) SendTrace(end);
}

void RequestRecord::Identify(const std::string& model,
                             const std::string& version,
                             const std::string& id) {
  if (std::exchange(is_identified_, true)) return;
  model_ = model;
  version_ = version;
  if (!id.empty()) caller_.request_id = Abridge(id, kMaxIdBytes);
  // A stranger could otherwise crowd out the traces of clients.
  if (!tracer_.exporter || status == absl::StatusCode::kUnauthenticated) return;
  TraceParent place = caller_.parent ? *caller_.parent
                                     : TraceParent{.trace_high = RandomId(),
                                                   .trace_low = RandomId()};
  if (!tracer_.sampler.Chooses(model, place)) return;
  place.span = RandomId();
  place.sampled = true;
  place_ = place;
  span_ = std::make_unique<Span>(NameOf(operation_), arrival_);
  span_->AddPhase("read", arrival_, Clock::now());
}

void RequestRecord::NoteInputs(absl::Span<const NamedTensor> inputs,
                               absl::Span<const TensorSpec> specs) {
  constexpr size_t kEnoughBytes = 1000;  // A table may have many columns.
  if (!span_ && tracer_.slow.count() == 0 && !GetLogFilter().requests) return;
  for (const auto& [name, tensor] : inputs) {
    if (shapes_.size() > kEnoughBytes) return absl::StrAppend(&shapes_, " ...");
    if (std::ranges::find(specs, name, &TensorSpec::name) == specs.end())
      continue;
    absl::StrAppend(&shapes_, shapes_.empty() ? "" : " ", name,
                    ShapeString(tensor.shape()));
  }
}

const std::string& RequestRecord::id() {
  if (caller_.request_id.empty())
    caller_.request_id = absl::StrCat(absl::Hex(RandomId(), absl::kZeroPad16));
  return caller_.request_id;
}

std::string RequestRecord::ServerTiming() {
  Identify("", "", "");
  std::string text = TimingEntry("total", Clock::now() - arrival_);
  if (times) {
    absl::StrAppend(&text, ", ", TimingEntry("queue", times->queue), ", ",
                    TimingEntry("compute", times->compute()));
  }
  // Simple parsers split at the last two, even within quotes.
  absl::StrAppend(&text, R"(, id;desc=")", PercentEncoded(id(), R"("\,;)"),
                  "\"");
  if (place_)
    absl::StrAppend(&text, R"(, traceparent;desc=")", place_->ToString(), "\"");
  return text;
}

void RequestRecord::WriteLine(Clock::duration total) {
  const bool is_slow = tracer_.slow.count() > 0 && total >= tracer_.slow;
  const bool logs_all = GetLogFilter().requests;
  if (!is_slow && !logs_all) return;
  LineFields line;
  line.AddText("id", id());
  if (place_) line.AddText("trace", place_->TraceId());
  line.AddText("route", NameOf(operation_));
  line.AddText("model", model_);
  line.AddText("version", version_);
  line.AddText("status", absl::StatusCodeToString(
                             status.value_or(absl::StatusCode::kCancelled)));
  line.AddText("shapes", shapes_);
  if (usage) line.AddNumber("input_tokens", usage->tokens);
  if (usage && usage->output_tokens > 0) {
    line.AddNumber("cached_tokens", usage->cached_tokens);
    line.AddNumber("output_tokens", usage->output_tokens);
    line.AddNumber("first_token_ms", Milliseconds(usage->until_first_token));
  }
  if (times) {
    line.AddNumber("batch_size", batch_size);
    line.AddNumber("queue_ms", Milliseconds(times->queue));
    line.AddNumber("compute_ms", Milliseconds(times->compute()));
  }
  line.AddNumber("total_ms", Milliseconds(total));
  const char* message = is_slow ? "slow request" : "request";
  if (!logs_all) return LogLimited(message, line.fields());
  LogUnfiltered(is_slow ? LogLevel::kWarning : LogLevel::kInfo, message,
                line.fields());
}

// The names without "inlay" are OpenTelemetry's semantic conventions.
void RequestRecord::SendTrace(Clock::time_point end) {
  span_->end = end;
  const absl::StatusCode code = status.value_or(absl::StatusCode::kCancelled);
  span_->SetStatus(code);
  std::vector<Span::Attribute>& attributes = span_->attributes;
  const auto add_text = [&](const char* key, absl::string_view text) {
    if (!text.empty()) attributes.emplace_back(key, std::string(text));
  };
  if (operation_.is_grpc) {
    add_text("rpc.system", "grpc");
    add_text("rpc.service", operation_.scope);
    add_text("rpc.method", operation_.name);
    attributes.emplace_back("rpc.grpc.status_code", static_cast<int>(code));
  } else {
    add_text("http.request.method", operation_.scope);
    add_text("http.route", operation_.name);
    if (http_status != 0)
      attributes.emplace_back("http.response.status_code", http_status);
  }
  add_text("inlay.request_id", id());
  add_text("inlay.model", model_);
  add_text("inlay.version", version_);
  add_text("inlay.shapes", shapes_);
  if (times) attributes.emplace_back("inlay.batch_size", batch_size);
  if (usage)
    attributes.emplace_back("gen_ai.usage.input_tokens", usage->tokens);
  if (usage && usage->output_tokens > 0)
    attributes.emplace_back("gen_ai.usage.output_tokens", usage->output_tokens);
  tracer_.exporter->Add(
      {.place = place_.value_or(TraceParent()),
       .parent_span = caller_.parent ? caller_.parent->span : 0,
       .state = caller_.trace_state,
       .root = *span_});
}

}  // namespace inlay
