// Which requests are traced, and where the traces go.
#ifndef SERVER_BASE_TRACE_OPTIONS_H_
#define SERVER_BASE_TRACE_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "server/base/credentials.h"

namespace inlay {

struct Sampling {
  // For one request in `rate`; or for none, if that is 0.
  static double RatioFor(int32_t rate) { return rate > 0 ? 1.0 / rate : 0; }

  bool on = true;
  // The share of requests that are traced, of those with no traceparent.
  double ratio = 1;
  // If not, the ratio is for those that have one too.
  bool obeys_parent = true;
  int64_t count = -1;  // How many more the ratio may choose; -1 for no end.
};

// The defaults are those of OpenTelemetry's specification, but for the delay,
// which there is five seconds.
struct TraceOptions {
  std::string url;  // That traces are posted to. If empty, there are none.
  Sampling sampling;
  std::map<std::string, std::string> headers;
  std::map<std::string, std::string> resource;  // What describes the server.
  TlsFiles tls;
  std::chrono::milliseconds timeout{10'000};  // Of one post.
  std::chrono::milliseconds delay{1000};      // Between two.
  int64_t queue_spans = 2048;
  int64_t batch_spans = 512;
};

}  // namespace inlay

#endif  // SERVER_BASE_TRACE_OPTIONS_H_
