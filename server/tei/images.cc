// Classifying an image, as Hugging Face's inference endpoints do.
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/image/decoder.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/tei/handlers.h"
#include "server/text_api/body.h"

namespace inlay::tei {
namespace {

constexpr int64_t kUsualLabels = 5;  // As in transformers' pipeline.

TextQuery ImageQuery(std::string file, int64_t labels) {
  TextQuery query{.task = TextTask::kClassifyImage};
  query.texts.push_back(std::move(file));
  query.write = [labels](const TextResult& result, TextQuery&) {
    return WritePredictions({.most_labels = static_cast<size_t>(labels)},
                            result);
  };
  return query;
}

}  // namespace

// curl labels any file as a form unless it is told, so the body counts too.
bool HoldsImageFile(Service& service, HttpRequest& request) {
  const absl::string_view body = request.body.bytes();
  if (SaysImage(request.headers) || image::IsImageFile(body)) return true;
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(body, "\xEF\xBB\xBF"));
  return !absl::StartsWith(text, "{") &&
         ChooseModel(service, NamedModel(request, JsonDocument().root()),
                     TextTask::kClassifyImage)
             .ok();
}

void ClassifyImageFile(Service& service, HttpRequest request, Respond respond) {
  int64_t labels = kUsualLabels;
  absl::Status read;
  if (const auto given = request.query.find("top_k");
      given != request.query.end() &&
      (!absl::SimpleAtoi(given->second, &labels) || labels < 1))
    read = Invalid("expected top_k to be a whole number from 1, got ",
                   Quote(given->second));
  TextQuery query = ImageQuery(std::move(request.body.bytes()), labels);
  AnswerQuery(std::move(query), read, service, std::move(request),
              std::move(respond));
}

TextQuery ReadEncodedImage(const JsonValue& body) {
  const JsonValue inputs = body["inputs"];
  absl::string_view text = inputs.String();
  if (absl::StartsWith(text, "data:")) text.remove_prefix(text.find(',') + 1);
  std::string file;
  if (absl::StrContains(text, "://")) {
    inputs.Fail(Invalid("a URL is never fetched; send the file"));
  } else if (!absl::Base64Unescape(text, &file)) {
    inputs.Expected("an image's file in base64");
  }
  const JsonValue parameters = body["parameters"];
  TextQuery query = ImageQuery(
      std::move(file), parameters["top_k"].Int(1, INT64_MAX, kUsualLabels));
  query.TakeFlag(body, kRawScores);
  TakeFunction(parameters, query);
  return query;
}

}  // namespace inlay::tei
