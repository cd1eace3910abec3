#include "server/text_api/body.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "engine/image/decoder.h"
#include "engine/tensor/status.h"
#include "server/model/text_model.h"
#include "server/service/parsing.h"

namespace inlay {
namespace {

constexpr int64_t kMaxBodyBytes = 2 * kMaxRequestTextBytes;
// Above the 300,000 token ids that OpenAI takes in a request, so that a client
// that sends those is told what is wrong with them.
constexpr int64_t kMaxBodyValues = 400'000;

absl::StatusOr<JsonDocument> ParseObject(absl::string_view text) {
  absl::StatusOr<JsonDocument> body = JsonDocument::Parse(text, kMaxBodyValues);
  if (!body.ok()) return Annotate(body.status(), "the body");
  if (!body->root().is_object())
    return Invalid("expected the body to be a JSON object");
  return body;
}

}  // namespace

absl::Status CheckTextBodySize(const Headers& headers, int64_t bytes) {
  if (bytes <= MostTextBodyBytes(headers)) return absl::OkStatus();
  return Invalid(
      "the body is over the limit of ", MostTextBodyBytes(headers), " bytes",
      SaysImage(headers)
          ? ""
          : "; send fewer texts at a time, or an image with its Content-Type");
}

int64_t MostTextBodyBytes(const Headers& headers) {
  return SaysImage(headers) ? image::kMaxFileBytes : kMaxBodyBytes;
}

bool SaysImage(const Headers& headers) {
  return absl::StartsWithIgnoreCase(headers["content-type"], "image/");
}

void ParseBody(Service& service, HttpRequest& request, int64_t work_bytes,
               absl::AnyInvocable<void(absl::StatusOr<JsonDocument>)> then) {
  // The parser's buffers, its strings, and the request's own copies.
  constexpr int64_t kCopies = 4;
  const int64_t size = request.body.size();
  if (size > kMaxBodyBytes || image::IsImageFile(request.body.bytes()))
    return then(Invalid("expected JSON; an image's route is /predict"));
  const int64_t cost =
      work_bytes + size * kCopies +
      std::min(size / 2, kMaxBodyValues) * JsonDocument::kBytesPerValue;
  if (cost <= kBriefParseBytes) return then(ParseObject(request.body.bytes()));
  ParseInBackground(request.body, cost, request.stop, service.background(),
                    [&request, then = std::move(then)](bool granted) mutable {
                      then(granted ? ParseObject(request.body.bytes())
                                   : absl::CancelledError("it was cancelled"));
                    });
}

std::vector<std::string> ReadTexts(const JsonValue& texts) {
  if (texts.is_string()) return {std::string(texts.String())};
  if (!texts.is_list()) texts.Expected("a string or a list of strings");
  std::vector<std::string> result;
  for (const JsonValue& text : texts.Items()) {
    const std::vector<JsonValue> inner =
        text.is_list() ? text.Items() : std::vector{text};
    if (!inner.empty() && inner[0].is_number()) {
      texts.Fail(
          Invalid("expected text, got token ids, which may be another model's "
                  "and would "
                  "give wrong results; in LangChain's OpenAIEmbeddings, set "
                  "check_embedding_ctx_length=False"));
      break;
    }
    result.emplace_back(text.String());
  }
  return result;
}

}  // namespace inlay
