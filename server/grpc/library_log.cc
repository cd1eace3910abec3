#include "server/grpc/library_log.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#include <mutex>
#include <string>

#include "server/log.h"

// gRPC logs through Abseil from version 1.65.
#if GRPC_CPP_VERSION_MINOR >= 65
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/match.h"
#else
#include <google/protobuf/stubs/logging.h>
#endif

namespace inlay {
namespace {

void Report(bool is_error, const std::string& text) {
  Log(is_error ? LogLevel::kWarning : LogLevel::kInfo, "gRPC reports",
      {{"text", text}});
}

#if GRPC_CPP_VERSION_MINOR >= 65
struct Sink : absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    // It would write a line for each request with text that is not UTF-8.
    if (absl::StrContains(entry.source_filename(), "google/protobuf/")) return;
    Report(entry.log_severity() >= absl::LogSeverity::kError,
           std::string(entry.text_message()));
  }
};

void Capture() {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);  // gRPC's threads may log until the very end.
}
#else
void Capture() {
  // It would write a line for each request with text that is not UTF-8.
  google::protobuf::SetLogHandler(nullptr);
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Report(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
}
#endif

}  // namespace

void CaptureGrpcLog() {
  static std::once_flag once;
  std::call_once(once, Capture);
}

}  // namespace inlay
