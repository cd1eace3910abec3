// The protocol's HTTP routes.
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/kserve/api.h"
#include "server/kserve/descriptions.h"
#include "server/kserve/http_infer.h"
#include "server/kserve/json_reply.h"

namespace inlay::kserve {
namespace {

using Answer = absl::StatusOr<HttpReply>;
using Json = nlohmann::json;

// A request other than inference.
struct Query {
  std::string model;
  std::string version;
  Json body;
};

Answer AnswerWith(Answer (*function)(Service&, const Query&), Service& service,
                  HttpRequest request) {
  const std::string& text = request.body.bytes();
  const Query query{
      .model = request.PathValue("NAME"),
      .version = request.PathValue("VERSION"),
      .body = text.empty()
                  ? Json::object()
                  : Json::parse(text, nullptr, /*allow_exceptions=*/false)};
  if (!query.body.is_object())
    return Invalid("expected the body to be a JSON object, or empty");
  return function(service, query);
}

// The handler for a function that answers before it returns.
template <auto kFunction>
void AtOnce(Service& service, HttpRequest request, Respond respond) {
  Answer answer = AnswerWith(kFunction, service, std::move(request));
  respond(std::move(answer));
}

// Triton's bodies are empty, but KServe's client reads these keys.
HttpReply Readiness(bool ready, Json body) {
  body["ready"] = ready;
  return {.status = ready ? 200 : 400, .body = body.dump()};
}

Answer GetLive(Service& service, const Query&) {
  return HttpReply{.status = service.live() ? 200 : 400,
                   .body = Json{{"live", service.live()}}.dump()};
}

Answer GetReady(Service& service, const Query&) {
  return Readiness(service.ready(), {{"live", service.live()}});
}

Answer GetModelReady(Service& service, const Query& query) {
  INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                         service.repository().Find(query.model, query.version));
  return Readiness(!service.stopping(), {{"name", model->name}});
}

Answer GetServer(Service&, const Query&) { return JsonReply(DescribeServer()); }

template <auto kDescribe>
Answer GetDescription(Service& service, const Query& query) {
  INLAY_ASSIGN_OR_RETURN(const auto message,
                         kDescribe(service, query.model, query.version));
  if constexpr (requires { message.config(); }) {
    return JsonReply(message.config());
  } else {
    return JsonReply(message);
  }
}

Answer PostIndex(Service& service, const Query& query) {
  const auto ready = query.body.find("ready");
  if (ready != query.body.end() && !ready->is_boolean())
    return Invalid("expected \"ready\" to be a boolean");
  return JsonReply(
      DescribeIndex(service, ready != query.body.end() && *ready == true));
}

Answer PostLoad(Service& service, const Query& query) {
  const auto parameters = query.body.find("parameters");
  if (parameters != query.body.end() && parameters->is_object() &&
      !parameters->empty()) {
    return Unsupported("the parameter ", Quote(parameters->begin().key()),
                       " is not supported");
  }
  INLAY_RETURN_IF_ERROR(service.loader().Load(query.model));
  return HttpReply{.body = Json{{"load", true}, {"name", query.model}}.dump()};
}

Answer PostUnload(Service& service, const Query& query) {
  INLAY_RETURN_IF_ERROR(service.loader().Unload(query.model));
  return HttpReply{
      .body = Json{{"name", ValidUtf8(query.model)}, {"unload", true}}.dump()};
}

// Its path is also OpenAI's for one model, so the router would blame the
// method.
void RefuseVersion1(Service&, HttpRequest, Respond respond) {
  respond(
      absl::NotFoundError("KServe's V1 protocol is not supported; inference is "
                          "at /v2/models/NAME/infer"));
}

constexpr Route kRoutes[] = {
    {.method = "POST",
     .pattern = "/v2/models/NAME/infer",
     .handler = InferOverHttp,
     .body_limit = kInferBodyLimit},
    {.method = "POST",
     .pattern = "/v2/models/NAME/versions/VERSION/infer",
     .handler = InferOverHttp,
     .body_limit = kInferBodyLimit},
    {.method = "GET",
     .pattern = "/v2/health/live",
     .handler = AtOnce<GetLive>,
     .needs_token = false},
    {.method = "GET",
     .pattern = "/v2/health/ready",
     .handler = AtOnce<GetReady>,
     .needs_token = false},
    {.method = "GET", .pattern = "/v2", .handler = AtOnce<GetServer>},
    {.method = "GET",
     .pattern = "/v2/models/stats",
     .handler = AtOnce<GetDescription<DescribeStatistics>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME",
     .handler = AtOnce<GetDescription<DescribeModel>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/versions/VERSION",
     .handler = AtOnce<GetDescription<DescribeModel>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/ready",
     .handler = AtOnce<GetModelReady>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/versions/VERSION/ready",
     .handler = AtOnce<GetModelReady>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/config",
     .handler = AtOnce<GetDescription<DescribeConfig>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/versions/VERSION/config",
     .handler = AtOnce<GetDescription<DescribeConfig>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/stats",
     .handler = AtOnce<GetDescription<DescribeStatistics>>},
    {.method = "GET",
     .pattern = "/v2/models/NAME/versions/VERSION/stats",
     .handler = AtOnce<GetDescription<DescribeStatistics>>},
    {.method = "POST",
     .pattern = "/v2/repository/index",
     .handler = AtOnce<PostIndex>,
     .pool = &Service::background},
    {.method = "POST",
     .pattern = "/v2/repository/models/NAME/load",
     .handler = AtOnce<PostLoad>,
     .pool = &Service::loading_pool},
    {.method = "POST",
     .pattern = "/v2/repository/models/NAME/unload",
     .handler = AtOnce<PostUnload>,
     .pool = &Service::loading_pool},
    {.method = "POST",
     .pattern = "/v1/models/NAME",
     .handler = RefuseVersion1,
     .body_limit = kInferBodyLimit},
};

}  // namespace

absl::Span<const Route> Routes() { return kRoutes; }

}  // namespace inlay::kserve
