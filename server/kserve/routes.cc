// The protocol's HTTP routes.
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/kserve/api.h"
#include "server/kserve/control.h"
#include "server/kserve/descriptions.h"
#include "server/kserve/generate.h"
#include "server/kserve/http_infer.h"
#include "server/kserve/json_reply.h"
#include "server/kserve/settings_json.h"

namespace inlay::kserve {
namespace {

using Answer = absl::StatusOr<HttpReply>;
using Json = nlohmann::json;

// A request other than inference.
struct Query {
  std::string model;
  std::string version;
  Json body;
  std::stop_token stop;
};

Answer AnswerWith(Answer (*function)(Service&, const Query&), Service& service,
                  HttpRequest request) {
  const std::string& text = request.body.bytes();
  const Query query{
      .model = request.PathValue("NAME"),
      .version = request.PathValue("VERSION"),
      .body = text.empty()
                  ? Json::object()
                  : Json::parse(text, nullptr, /*allow_exceptions=*/false),
      .stop = request.stop};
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

Answer GetRoot(Service& service, const Query&) {
  if (!service.live()) return absl::UnavailableError("the server is not live");
  return HttpReply{.body = R"({"status":"alive"})"};
}

Answer GetServer(Service& service, const Query&) {
  return JsonReply(DescribeServer(service));
}

Answer GetModelNames(Service& service, const Query&) {
  Json names = Json::array();
  for (const ModelHandle& model : service.repository().Newest())
    names.push_back(model->name);
  return HttpReply{.body = Json{{"models", names}}.dump()};
}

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

Json ParametersOf(const Query& query) {
  const Json parameters = query.body.value("parameters", Json());
  return parameters.is_object() ? parameters : Json::object();
}

Answer PostLoad(Service& service, const Query& query) {
  LoadCall call = {.model = query.model};
  const Json parameters = ParametersOf(query);
  for (const auto& [key, value] : parameters.items())
    call.AddParameter(key, value.is_string()
                               ? std::optional(value.get<std::string>())
                               : std::nullopt);
  INLAY_RETURN_IF_ERROR(call.Run(service));
  return HttpReply{.body = Json{{"load", true}, {"name", query.model}}.dump()};
}

Answer PostUnload(Service& service, const Query& query) {
  INLAY_RETURN_IF_ERROR(service.loader().Unload(
      query.model, ParametersOf(query)[kUnloadMembers] == true));
  return HttpReply{
      .body = Json{{"name", ValidUtf8(query.model)}, {"unload", true}}.dump()};
}

Answer GetTraceSetting(Service& service, const Query& query) {
  return TraceSettingAsJson(service, query.model, Json::object());
}

Answer PostTraceSetting(Service& service, const Query& query) {
  return TraceSettingAsJson(service, query.model, query.body);
}

Answer GetLogging(Service& service, const Query&) {
  return LogSettingsAsJson(service, Json::object());
}

Answer PostLogging(Service& service, const Query& query) {
  return LogSettingsAsJson(service, query.body);
}

Answer PostProfile(Service& service, const Query& query) {
  const auto seconds = query.body.find("seconds");
  if (seconds == query.body.end() || !seconds->is_number())
    return Invalid("expected \"seconds\" to be a number");
  inference::ModelProfileRequest request;
  request.set_name(query.model);
  request.set_version(query.version);
  request.set_seconds(seconds->get<double>());
  INLAY_ASSIGN_OR_RETURN(const auto response,
                         DescribeProfile(service, request, query.stop));
  return JsonReply(response);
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
     .access = Access::kOpen},
    {.method = "GET",
     .pattern = "/v2/health/ready",
     .handler = AtOnce<GetReady>,
     .access = Access::kOpen},
    {.method = "GET",
     .pattern = "/",
     .handler = AtOnce<GetRoot>,
     .access = Access::kOpen},
    {.method = "GET",
     .pattern = "/v2",
     .handler = AtOnce<GetServer>,
     .access = Access::kToken},
    {.method = "GET",
     .pattern = "/v2/models",
     .handler = AtOnce<GetModelNames>},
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
     .access = Access::kToken,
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
     .handler = PredictOverHttp,
     .body_limit = kInferBodyLimit},
    {.method = "GET",
     .pattern = "/v2/logging",
     .handler = AtOnce<GetLogging>,
     .access = Access::kToken},
    {.method = "POST",
     .pattern = "/v2/logging",
     .handler = AtOnce<PostLogging>,
     .access = Access::kToken},
    {.method = "GET",
     .pattern = "/v2/trace/setting",
     .handler = AtOnce<GetTraceSetting>,
     .access = Access::kToken},
    {.method = "POST",
     .pattern = "/v2/trace/setting",
     .handler = AtOnce<PostTraceSetting>,
     .access = Access::kToken},
    {.method = "GET",
     .pattern = "/v2/models/NAME/trace/setting",
     .handler = AtOnce<GetTraceSetting>},
    {.method = "POST",
     .pattern = "/v2/models/NAME/trace/setting",
     .handler = AtOnce<PostTraceSetting>},
    {.method = "POST",
     .pattern = "/v2/models/NAME/profile",
     .handler = AtOnce<PostProfile>,
     .pool = &Service::loading_pool},
    {.method = "POST",
     .pattern = "/v2/models/NAME/versions/VERSION/profile",
     .handler = AtOnce<PostProfile>,
     .pool = &Service::loading_pool},
    GenerateRoute<ReadGenerate, PlainError>("/v2/models/NAME/generate"),
    GenerateRoute<ReadGenerate, PlainError>(
        "/v2/models/NAME/versions/VERSION/generate"),
    GenerateRoute<ReadGenerateStream, PlainError>(
        "/v2/models/NAME/generate_stream"),
    GenerateRoute<ReadGenerateStream, PlainError>(
        "/v2/models/NAME/versions/VERSION/generate_stream"),
};

}  // namespace

absl::Span<const Route> Routes() { return kRoutes; }

}  // namespace inlay::kserve
