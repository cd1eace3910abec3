#include "server/hub/settings.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/base/text_file.h"

namespace inlay::hub {
namespace {

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// A shell leaves "~" alone in quotes, and so does a service's unit.
std::string PathVariable(const char* name, const std::string& otherwise) {
  const std::string path = Variable(name, otherwise);
  return path.starts_with("~/") ? Variable("HOME", "~") + path.substr(1) : path;
}

absl::StatusOr<int64_t> SecondsVariable(const char* name) {
  constexpr int64_t kDay = 86'400;  // libcurl refuses some longer times.
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(Variable(name, "10"), &seconds) || seconds < 1)
    return Invalid("expected ", name, " to be a whole number of seconds");
  return std::min(seconds, kDay);
}

}  // namespace

absl::StatusOr<Settings> Settings::FromEnvironment() {
  const std::string home = PathVariable(
      "HF_HOME", PathVariable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string offline = absl::AsciiStrToLower(Variable("HF_HUB_OFFLINE"));
  Settings settings{
      .endpoint = std::string(absl::StripSuffix(
          Variable("HF_ENDPOINT", "https://huggingface.co"), "/")),
      .cache = PathVariable("HF_HUB_CACHE", home + "/hub"),
      .offline = offline == "1" || offline == "on" || offline == "true" ||
                 offline == "yes",
      .authorities = Variable("SSL_CERT_FILE")};
  if (settings.cache.native().starts_with("~/"))
    return Invalid("there is no HOME to keep it in; set HF_HOME");
  INLAY_ASSIGN_OR_RETURN(settings.metadata_seconds,
                         SecondsVariable("HF_HUB_ETAG_TIMEOUT"));
  INLAY_ASSIGN_OR_RETURN(settings.stall_seconds,
                         SecondsVariable("HF_HUB_DOWNLOAD_TIMEOUT"));
  constexpr size_t kMaxTokenBytes = 16 << 10;
  const std::string path =  // `hf auth login` saves it there.
      PathVariable("HF_TOKEN_PATH", home + "/token");
  const absl::StatusOr<std::string> saved = ReadText(path, kMaxTokenBytes);
  if (!saved.ok() && !absl::IsNotFound(saved.status())) {
    Log(LogLevel::kWarning, "cannot read the hub's token",
        {{"file", path}, {"reason", saved.status().message()}});
  }
  settings.token = std::string(
      absl::StripAsciiWhitespace(Variable("HF_TOKEN", saved.value_or(""))));
  if (!std::ranges::all_of(settings.token, absl::ascii_isgraph))
    return Invalid("HF_TOKEN has a character that no token has");
  return settings;
}

}  // namespace inlay::hub
