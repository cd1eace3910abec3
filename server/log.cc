#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <string>

#include "server/names.h"

namespace inlay {
namespace {

// Log collectors split or drop lines from 16 KiB.
constexpr size_t kMaxFieldBytes = 2048;

struct Logger {
  spdlog::logger lines{"",
                       std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
  LogFormat format = LogFormat::kText;
};

// Never destroyed, since gRPC's threads may log while the process exits.
Logger& TheLogger() {
  static Logger& logger = *new Logger;
  return logger;
}

std::string JsonString(absl::string_view text) {
  return nlohmann::json(ValidUtf8(Abridge(text, kMaxFieldBytes))).dump();
}

}  // namespace

void SetLogFormat(LogFormat format) {
  TheLogger().format = format;
  TheLogger().lines.set_pattern(
      format == LogFormat::kJson
          ? R"({"time":"%Y-%m-%dT%T.%e%z","level":"%l",%v})"
          : "%+");
}

void Log(LogLevel level, absl::string_view message,
         std::initializer_list<LogField> fields) {
  constexpr spdlog::level::level_enum kLevels[] = {
      spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const bool json = TheLogger().format == LogFormat::kJson;
  std::string line =
      json ? R"("message":)" + JsonString(message) : std::string(message);
  for (const auto& [name, value] : fields) {
    line += json
                ? fmt::format(R"(,"{}":{})", name, JsonString(value))
                : fmt::format(" {}={:?}", name, Abridge(value, kMaxFieldBytes));
  }
  TheLogger().lines.log(kLevels[static_cast<int>(level)], "{}", line);
}

}  // namespace inlay
