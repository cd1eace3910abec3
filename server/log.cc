#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <string>

#include "server/names.h"

namespace inlay {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger(
      "", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  return logger;
}

}  // namespace

void LogInfo(absl::string_view message) {
  Logger().info("{}", std::string(message));
}

void LogFailedRequest(absl::string_view id, const absl::Status& error) {
  constexpr size_t kMaxIdBytes = 100;  // Room for a UUID or a trace id.
  Logger().warn("request {:?} failed: {:?}", Abridge(id, kMaxIdBytes),
                error.ToString());
}

}  // namespace inlay
