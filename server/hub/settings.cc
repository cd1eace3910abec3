#include "server/hub/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "server/base/environment.h"
#include "server/base/log.h"
#include "server/base/text_file.h"

namespace inlay::hub {
namespace {

// A shell leaves "~" alone in quotes, and so does a service's unit.
std::string PathVariable(const char* name, const std::string& otherwise) {
  const std::string path = Environment(name, otherwise);
  return path.starts_with("~/") ? Environment("HOME", "~") + path.substr(1)
                                : path;
}

absl::StatusOr<int64_t> SecondsVariable(const char* name) {
  constexpr int64_t kDay = 86'400;  // libcurl refuses some longer times.
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(Environment(name, "10"), &seconds) || seconds < 1)
    return Invalid("expected ", name, " to be a whole number of seconds");
  return std::min(seconds, kDay);
}

}  // namespace

absl::StatusOr<Settings> Settings::FromEnvironment() {
  const std::string home = PathVariable(
      "HF_HOME", PathVariable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string offline =
      absl::AsciiStrToLower(Environment("HF_HUB_OFFLINE"));
  Settings settings{
      .endpoint = std::string(absl::StripSuffix(
          Environment("HF_ENDPOINT", "https://huggingface.co"), "/")),
      .cache = PathVariable("HF_HUB_CACHE", home + "/hub"),
      .offline = offline == "1" || offline == "on" || offline == "true" ||
                 offline == "yes",
      .authorities = Environment("SSL_CERT_FILE")};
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
      absl::StripAsciiWhitespace(Environment("HF_TOKEN", saved.value_or(""))));
  if (!std::ranges::all_of(settings.token, absl::ascii_isgraph))
    return Invalid("HF_TOKEN has a character that no token has");
  return settings;
}

}  // namespace inlay::hub
