#include "server/tracing/environment.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/environment.h"
#include "server/base/log.h"

namespace inlay {
namespace {

struct Variable {
  explicit Variable(std::string variable)
      : name(std::move(variable)),
        value(absl::StripAsciiWhitespace(Environment(name))) {}

  bool Is(const char* word) const {
    return absl::EqualsIgnoreCase(value, word);
  }

  // Its value may be a secret.
  void Skip(const char* expected) const {
    Log(LogLevel::kWarning, "skipping a variable of the environment",
        {{"name", name}, {"expected", expected}});
  }

  int64_t Count(int64_t otherwise) const {
    int32_t count = 0;
    if (absl::SimpleAtoi(value, &count) && count > 0) return count;
    if (!value.empty()) Skip("a whole number above 0");
    return otherwise;
  }

  std::chrono::milliseconds Time(std::chrono::milliseconds otherwise) const {
    return std::chrono::milliseconds(Count(otherwise.count()));
  }

  std::map<std::string, std::string> Pairs() const {
    std::map<std::string, std::string> pairs;
    for (const absl::string_view item :
         absl::StrSplit(value, ',', absl::SkipWhitespace())) {
      const std::pair<std::string, std::string> pair =
          absl::StrSplit(item, absl::MaxSplits('=', 1));
      const std::unique_ptr<char, void (*)(void*)> decoded(
          curl_easy_unescape(nullptr, pair.second.c_str(), 0, nullptr),
          curl_free);
      const std::string key(absl::StripAsciiWhitespace(pair.first));
      const std::string text(absl::StripAsciiWhitespace(decoded.get()));
      if (key.empty() || key.find_first_of(": ") != std::string::npos ||
          !absl::StrContains(item, '=') ||
          std::ranges::any_of(key + text, absl::ascii_iscntrl)) {
        Skip("KEY=VALUE, with commas between them");
        return {};
      }
      pairs[key] = text;
    }
    return pairs;
  }

  std::string name;
  std::string value;
};

// The one for traces outranks the one for all signals.
Variable OfExporter(const char* name) {
  Variable own(absl::StrCat("OTEL_EXPORTER_OTLP_TRACES_", name));
  return own.value.empty() ? Variable(absl::StrCat("OTEL_EXPORTER_OTLP_", name))
                           : std::move(own);
}

std::string UrlFromEnvironment() {
  const Variable endpoint = OfExporter("ENDPOINT");
  const Variable exporter("OTEL_TRACES_EXPORTER");
  const bool is_named =
      absl::StrContains(absl::AsciiStrToLower(exporter.value), "otlp");
  const Variable disabled("OTEL_SDK_DISABLED");
  if (!disabled.value.empty() && !disabled.Is("true") && !disabled.Is("false"))
    disabled.Skip("true or false");
  if (disabled.Is("true") || exporter.Is("none") ||
      (endpoint.value.empty() && !is_named))
    return "";
  if (!exporter.value.empty() && !is_named) {
    exporter.Skip("otlp or none; no traces are sent");
    return "";
  }
  const Variable protocol = OfExporter("PROTOCOL");
  if (protocol.Is("grpc")) {  // The endpoint is then a gRPC port.
    protocol.Skip("http/protobuf; no traces are sent");
    return "";
  }
  if (!protocol.value.empty() && !protocol.Is("http/protobuf"))
    protocol.Skip("http/protobuf");
  if (endpoint.value.empty()) return TracesUrl(kDefaultCollector);
  if (!IsHttpUrl(endpoint.value)) {
    endpoint.Skip("an http:// or https:// URL; no traces are sent");
    return "";
  }
  return absl::StrContains(endpoint.name, "TRACES") ? endpoint.value
                                                    : TracesUrl(endpoint.value);
}

Sampling SamplingFromEnvironment() {
  const Variable sampler("OTEL_TRACES_SAMPLER");
  const std::string name = absl::AsciiStrToLower(sampler.value);
  absl::string_view kind = name;
  const bool obeys_parent = absl::ConsumePrefix(&kind, "parentbased_");
  if (kind == "always_on") return {.obeys_parent = obeys_parent};
  if (kind == "always_off") return {.ratio = 0, .obeys_parent = obeys_parent};
  if (kind != "traceidratio") {
    if (!name.empty())
      sampler.Skip(
          "always_on, always_off or traceidratio, or parentbased_ and one of "
          "those");
    return {};
  }
  const Variable argument("OTEL_TRACES_SAMPLER_ARG");
  double ratio = 0;
  if (absl::SimpleAtod(argument.value, &ratio) && ratio >= 0 && ratio <= 1)
    return {.ratio = ratio, .obeys_parent = obeys_parent};
  if (!argument.value.empty()) argument.Skip("a number from 0 to 1");
  return {.obeys_parent = obeys_parent};
}

}  // namespace

TraceOptions TraceOptionsFromEnvironment(const std::string& endpoint) {
  TraceOptions options{
      .url = endpoint.empty() ? UrlFromEnvironment() : TracesUrl(endpoint),
      .sampling = SamplingFromEnvironment(),
      .headers = OfExporter("HEADERS").Pairs(),
      .resource = Variable("OTEL_RESOURCE_ATTRIBUTES").Pairs(),
      .tls = {.certificate = OfExporter("CLIENT_CERTIFICATE").value,
              .key = OfExporter("CLIENT_KEY").value,
              .authorities = OfExporter("CERTIFICATE").value}};
  if (const Variable name("OTEL_SERVICE_NAME"); !name.value.empty())
    options.resource["service.name"] = name.value;
  options.timeout = OfExporter("TIMEOUT").Time(options.timeout);
  options.delay = Variable("OTEL_BSP_SCHEDULE_DELAY").Time(options.delay);
  options.queue_spans =
      Variable("OTEL_BSP_MAX_QUEUE_SIZE").Count(options.queue_spans);
  options.batch_spans =
      Variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").Count(options.batch_spans);
  return options;
}

std::string TracesUrl(const std::string& endpoint) {
  constexpr char kPath[] = "/v1/traces";
  const size_t query = std::min(endpoint.find('?'), endpoint.size());
  const std::string base = endpoint.substr(0, query);
  return absl::StrCat(absl::StripSuffix(absl::StripSuffix(base, "/"), kPath),
                      kPath, endpoint.substr(query));
}

bool IsHttpUrl(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(),
                                                     curl_url_cleanup);
  return (absl::StartsWithIgnoreCase(text, "http://") ||
          absl::StartsWithIgnoreCase(text, "https://")) &&
         curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
}

}  // namespace inlay
