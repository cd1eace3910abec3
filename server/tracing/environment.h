// OpenTelemetry's standard variables, OTEL_*.
#ifndef SERVER_TRACING_ENVIRONMENT_H_
#define SERVER_TRACING_ENVIRONMENT_H_

#include <string>

#include "server/base/trace_options.h"

namespace inlay {

inline constexpr char kDefaultCollector[] = "http://localhost:4318";

// As their specification asks, one that is empty counts as unset, and one that
// is wrong is logged and skipped. `endpoint` outranks them, unless it is empty.
TraceOptions TraceOptionsFromEnvironment(const std::string& endpoint);

// Where a collector at this address takes traces.
std::string TracesUrl(const std::string& endpoint);

bool IsHttpUrl(const std::string& text);

}  // namespace inlay

#endif  // SERVER_TRACING_ENVIRONMENT_H_
