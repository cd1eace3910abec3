#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/base/version.h"
#include "server/tei/api.h"
#include "server/tei/handlers.h"
#include "server/text_api/body.h"

namespace inlay::tei {
namespace {

std::string ErrorBody(const absl::Status& error, int status) {
  const char* type = status == 429   ? "Overloaded"
                     : status == 503 ? "Unhealthy"
                     : status >= 500 ? "Backend"
                                     : "Validation";
  return absl::StrCat(R"({"error":)", JsonString(MessageForClient(error)),
                      R"(,"error_type":")", type, R"("})");
}

void GetHealth(Service& service, HttpRequest /*request*/, Respond respond) {
  if (!service.ready())
    return respond(absl::UnavailableError("the server is not ready"));
  respond(HttpReply{.body = "{}"});
}

nlohmann::json TypeOf(const Model& served) {
  const TextModel& model = *served.text;
  if (!model.settings.scores)
    return {{"embedding", {{"pooling", model.pooling}}}};
  const std::vector<std::string>& names = LabelsOf(served);
  nlohmann::json labels;
  for (size_t i = 0; i < names.size(); ++i) {
    labels["id2label"][absl::StrCat(i)] = names[i];
    labels["label2id"][names[i]] = i;
  }
  return {{model.width == 1 ? "reranker" : "classifier", labels}};
}

void GetInfo(Service& service, HttpRequest request, Respond respond) {
  const absl::StatusOr<ModelHandle> model =
      ChooseModel(service, request.PathValue("NAME"), TextTask::kTokenize);
  if (!model.ok()) return respond(model.status());
  const TextModel& text = *(*model)->text;
  if (!text.problem.ok()) return respond(text.problem);
  const nlohmann::json info = {
      {"model_id", (*model)->name},
      {"model_sha", nullptr},
      {"model_dtype", "float32"},  // Of its results.
      {"served_model_name", (*model)->name},
      {"model_type", TypeOf(**model)},
      {"max_concurrent_requests", service.queue_requests()},
      {"max_input_length", text.settings.max_tokens},
      {"max_batch_tokens", kMaxTexts * text.settings.max_tokens},
      {"max_batch_requests", nullptr},
      {"max_client_batch_size", (*model)
                                    ->InterfaceFor(kTextInput)
                                    .signature.max_batch.value_or(kMaxTexts)},
      {"auto_truncate", true},
      {"tokenization_workers", service.runtime().threads()},
      {"version", ServerVersion()}};
  respond(HttpReply{.body = info.dump()});
}

template <ReadQuery kRead>
void QueryOrImage(Service& service, HttpRequest request, Respond respond) {
  if (HoldsImageFile(service, request))
    return ClassifyImageFile(service, std::move(request), std::move(respond));
  AnswerQuery(kRead, service, std::move(request), std::move(respond));
}

constexpr Route Post(absl::string_view pattern,
                     decltype(Route::handler) handler) {
  return TextRoute(pattern, handler, ErrorBody);
}

constexpr Route Get(absl::string_view pattern, decltype(Route::handler) handler,
                    Access access = Access::kModels) {
  return {.method = "GET",
          .pattern = pattern,
          .handler = handler,
          .error_format = ErrorBody,
          .access = access};
}

// TEI serves one model, so its clients cannot name one. They can be given
// /models/NAME as the server's address.
constexpr Route kRoutes[] = {
    Post("/", QueryOrImage<ReadAny>),
    Post("/decode", Decode),
    Post("/embed", Query<ReadEmbed>),
    Get("/health", GetHealth, Access::kOpen),
    Get("/info", GetInfo),
    Post("/predict", QueryOrImage<ReadPredict>),
    Post("/rerank", Query<ReadRerank>),
    Post("/similarity", Query<ReadSimilarity>),
    Post("/tokenize", Tokenize),
    Post("/models/NAME", QueryOrImage<ReadAny>),
    Post("/models/NAME/decode", Decode),
    Post("/models/NAME/embed", Query<ReadEmbed>),
    Get("/models/NAME/health", GetHealth, Access::kOpen),
    Get("/models/NAME/info", GetInfo),
    Post("/models/NAME/predict", QueryOrImage<ReadPredict>),
    Post("/models/NAME/rerank", Query<ReadRerank>),
    Post("/models/NAME/similarity", Query<ReadSimilarity>),
    Post("/models/NAME/tokenize", Tokenize),
};

}  // namespace

absl::Span<const Route> Routes() { return kRoutes; }

}  // namespace inlay::tei
