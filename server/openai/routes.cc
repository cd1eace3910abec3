#include <chrono>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "server/base/text.h"
#include "server/openai/api.h"
#include "server/openai/completions.h"
#include "server/text_api/body.h"
#include "server/text_api/text_call.h"

namespace inlay::openai {
namespace {

std::string ErrorBody(const absl::Status& error, int status) {
  const char* type = status == 429   ? "rate_limit_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  const std::string code =
      absl::IsNotFound(error) ? "model_not_found"
      : absl::IsUnauthenticated(error)
          ? "invalid_api_key"
          : absl::AsciiStrToLower(absl::StatusCodeToString(error.code()));
  return absl::StrCat(R"({"error":{"message":)",
                      JsonString(MessageForClient(error)), R"(,"type":")", type,
                      R"(","param":null,"code":")", code, R"("}})");
}

ListReply WriteEmbeddings(const TextResult& result, bool in_base64) {
  const auto append = [values = result.values, in_base64](size_t index,
                                                          std::string& text) {
    const absl::Span<const float> row = RowOf(values, index);
    absl::StrAppend(&text, R"({"object":"embedding","index":)", index,
                    R"(,"embedding":)");
    if (in_base64) {
      absl::StrAppend(
          &text, "\"",
          absl::Base64Escape({reinterpret_cast<const char*>(row.data()),
                              row.size() * sizeof(float)}),
          "\"");
    } else {
      AppendNumbers(row, text);
    }
    text += '}';
  };
  return {.head = R"({"object":"list","data":[)",
          .count = result.rows(),
          .append = append,
          .tail = absl::StrCat(R"(],"model":)", JsonString(result.model.name),
                               R"(,"usage":{"prompt_tokens":)", result.tokens,
                               R"(,"total_tokens":)", result.tokens, "}}")};
}

TextQuery ReadEmbeddings(const JsonValue& body) {
  const JsonValue format = body["encoding_format"];
  const bool in_base64 = format.String("") == "base64";
  if (!in_base64 && format.String("float") != "float")
    format.Expected("float or base64");
  TextQuery query{.task = TextTask::kEmbed,
                  .texts = ReadTexts(body["input"]),
                  .write = [in_base64](const TextResult& result, TextQuery&) {
                    return WriteEmbeddings(result, in_base64);
                  }};
  query.TakeCount(body, kDimensions);
  // These are not OpenAI's. Its clients can send them as extra members.
  query.TakeFlag(body, kNormalize);
  query.TakeName(body, kPromptName);
  query.TakeTruncation(body);
  return query;
}

// KServe's protocol v1 has the same two paths, so their replies have its keys
// too.
void AppendModel(std::string* text, const ModelHandle& model) {
  absl::StrAppend(text, R"({"id":)", JsonString(model->name),
                  R"(,"object":"model","created":)",
                  std::chrono::system_clock::to_time_t(model->loaded),
                  R"(,"owned_by":"inlay","name":)", JsonString(model->name),
                  R"(,"ready":true})");
}

void GetModels(Service& service, HttpRequest /*request*/, Respond respond) {
  const std::vector<ModelHandle> models = service.repository().Newest();
  const auto append_name = [](std::string* text, const ModelHandle& model) {
    *text += JsonString(model->name);
  };
  respond(
      HttpReply{.body = absl::StrCat(
                    R"({"object":"list","data":[)",
                    absl::StrJoin(models, ",", AppendModel), R"(],"models":[)",
                    absl::StrJoin(models, ",", append_name), "]}")});
}

void GetModel(Service& service, HttpRequest request, Respond respond) {
  const absl::StatusOr<ModelHandle> model =
      FindModel(service, request.PathValue("NAME"));
  if (service.stopping())
    return respond(absl::UnavailableError("the server is stopping"));
  if (!model.ok()) return respond(model.status());
  HttpReply reply;
  AppendModel(&reply.body, *model);
  respond(std::move(reply));
}

constexpr Route kRoutes[] = {
    TextRoute("/v1/embeddings", Query<ReadEmbeddings>, ErrorBody),
    // For a client whose base URL lacks /v1.
    TextRoute("/embeddings", Query<ReadEmbeddings>, ErrorBody),
    GenerateRoute<ReadChat, ErrorBody>("/v1/chat/completions"),
    GenerateRoute<ReadChat, ErrorBody>("/chat/completions"),
    GenerateRoute<ReadCompletion, ErrorBody>("/v1/completions"),
    GenerateRoute<ReadCompletion, ErrorBody>("/completions"),
    {.method = "GET",
     .pattern = "/v1/models",
     .handler = GetModels,
     .error_format = ErrorBody},
    {.method = "GET",
     .pattern = "/v1/models/NAME",
     .handler = GetModel,
     .error_format = ErrorBody},
};

}  // namespace

absl::Span<const Route> Routes() { return kRoutes; }

}  // namespace inlay::openai
