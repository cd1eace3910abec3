#include "server/http/routes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <boost/url/parse.hpp>
#include <nlohmann/json.hpp>
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/status.h"
#include "server/http/compression.h"
#include "server/http/infer.h"
#include "server/http/reply_writer.h"
#include "server/names.h"
#include "server/protocol/descriptions.h"

namespace inlay {
namespace {

using Answer = absl::StatusOr<HttpReply>;
using Json = nlohmann::json;
using Names = Route::Names;

// Only inference has more than a few settings in its body.
constexpr int64_t kMaxSmallBody = 64 << 10;
constexpr int kTooLarge = 413;

// Triton's bodies are empty, but KServe's client reads these keys.
HttpReply Readiness(bool ready, Json body) {
  body["ready"] = ready;
  return {ready ? 200 : 400, body.dump()};
}

Answer Live(Service&, const Names&, const Json&) {
  return HttpReply{.body = R"({"live":true})"};
}

Answer Ready(Service& service, const Names&, const Json&) {
  return Readiness(service.ready(), {{"live", true}});
}

Answer ModelReady(Service& service, const Names& names, const Json&) {
  INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                         service.repository().Find(names.model, names.version));
  return Readiness(!service.stopping(), {{"name", model->name}});
}

Answer ServerMetadata(Service&, const Names&, const Json&) {
  return JsonReply(DescribeServer());
}

template <auto kDescribe>
Answer Described(Service& service, const Names& names, const Json&) {
  INLAY_ASSIGN_OR_RETURN(
      const auto message,
      kDescribe(service.repository(), names.model, names.version));
  if constexpr (requires { message.config(); }) {
    return JsonReply(message.config());
  } else {
    return JsonReply(message);
  }
}

Answer Index(Service& service, const Names&, const Json& body) {
  const auto ready = body.find("ready");
  if (ready != body.end() && !ready->is_boolean())
    return Invalid("expected \"ready\" to be a boolean");
  return JsonReply(
      DescribeIndex(service, ready != body.end() && *ready == true));
}

Answer Load(Service& service, const Names& names, const Json& body) {
  const auto parameters = body.find("parameters");
  if (parameters != body.end() && parameters->is_object() &&
      !parameters->empty()) {
    return Unsupported("the parameter ", Quote(parameters->begin().key()),
                       " is not supported");
  }
  INLAY_RETURN_IF_ERROR(service.loader().Load(names.model));
  return HttpReply{.body = Json{{"name", names.model}, {"load", true}}.dump()};
}

Answer Unload(Service& service, const Names& names, const Json&) {
  INLAY_RETURN_IF_ERROR(service.loader().Unload(names.model));
  return HttpReply{
      .body = Json{{"name", ValidUtf8(names.model)}, {"unload", true}}.dump()};
}

}  // namespace

struct Route::Entry {
  absl::string_view method;
  // `*` is a model's name, and `M` is one with or without "versions/V".
  absl::string_view pattern;
  Answer (*answer)(Service&, const Names&,
                   const Json& body);  // Null for inference.
  Work work = Work::kBrief;
  bool needs_token = true;
};

namespace {

// The first that matches is taken.
constexpr Route::Entry kEntries[] = {
    {"POST", "v2/models/M/infer", nullptr},
    {.method = "GET",
     .pattern = "v2/health/live",
     .answer = Live,
     .needs_token = false},
    {.method = "GET",
     .pattern = "v2/health/ready",
     .answer = Ready,
     .needs_token = false},
    {"GET", "v2", ServerMetadata},
    {"GET", "v2/models/stats", Described<DescribeStatistics>},
    {"GET", "v2/models/M", Described<DescribeModel>},
    {"GET", "v2/models/M/ready", ModelReady},
    {"GET", "v2/models/M/config", Described<DescribeConfig>},
    {"GET", "v2/models/M/stats", Described<DescribeStatistics>},
    {"POST", "v2/repository/index", Index, Route::Work::kLong},
    {"POST", "v2/repository/models/*/load", Load, Route::Work::kLoadsModels},
    {"POST", "v2/repository/models/*/unload", Unload,
     Route::Work::kLoadsModels},
};

std::optional<Names> Match(absl::string_view pattern,
                           absl::Span<const std::string> path) {
  Names names;
  for (const absl::string_view part : absl::StrSplit(pattern, '/')) {
    const bool is_name = part == "*" || part == "M";
    if (path.empty() || (!is_name && path[0] != part)) return std::nullopt;
    if (is_name) names.model = path[0];
    path.remove_prefix(1);
    if (part == "M" && path.size() >= 2 && path[0] == "versions") {
      names.version = path[1];
      path.remove_prefix(2);
    }
  }
  return path.empty() ? std::optional(names) : std::nullopt;
}

}  // namespace

Route::Route(Service& service, absl::string_view method,
             absl::string_view target)
    : service_(service), path_(target) {
  const auto url =
      boost::urls::parse_origin_form({target.data(), target.size()});
  if (!url) return;
  std::vector<std::string> path(url->segments().begin(), url->segments().end());
  std::erase(path, "");
  for (const Entry& entry : kEntries) {
    std::optional<Names> names = Match(entry.pattern, path);
    if (!names) continue;
    entry_ = &entry;
    names_ = *std::move(names);
    wrong_method_ = entry.method != (method == "HEAD" ? "GET" : method);
    return;
  }
}

int64_t Route::body_limit() const {
  return entry_ != nullptr && entry_->answer == nullptr
             ? service_.max_message_bytes()
             : kMaxSmallBody;
}

std::optional<HttpReply> Route::Screen(const HttpRequest& request,
                                       int64_t bytes) const {
  if (entry_ == nullptr) {
    return ErrorReply(absl::NotFoundError(
        absl::StrCat("there is no route ", Quote(path_),
                     "; inference is at /v2/models/NAME/infer")));
  }
  if (wrong_method_) {
    HttpReply reply =
        ErrorReply(Invalid("expected the method ", entry_->method), 405);
    reply.headers.emplace_back("Allow", entry_->method);
    return reply;
  }
  absl::Status status = entry_->needs_token
                            ? service_.Screen(request.authorization, bytes)
                            : absl::OkStatus();
  if (status.ok() && bytes > body_limit())
    status = absl::ResourceExhaustedError(absl::StrCat(
        "this route's body is limited to ", body_limit(), " bytes"));
  if (status.ok()) return std::nullopt;
  if (entry_->answer == nullptr) service_.CountUnread(status);
  return absl::IsResourceExhausted(status) ? ErrorReply(status, kTooLarge)
                                           : ErrorReply(status);
}

Route::Work Route::WorkFor(const HttpRequest& request) const {
  // Binary tensors are only copied, which is far quicker than reading JSON.
  const int64_t brief_bytes =
      kMaxSmallBody * (request.json_length.empty() ? 1 : 16);
  const bool slow = !request.content_encoding.empty() ||
                    std::ssize(request.body) > brief_bytes;
  return std::max(entry_->work, slow ? Work::kLong : Work::kBrief);
}

std::optional<HttpReply> Route::Decompress(HttpRequest& request) const {
  const auto is = [&](const char* coding) {
    return absl::EqualsIgnoreCase(request.content_encoding, coding);
  };
  if (is("") || is("identity")) return std::nullopt;
  if (!is("gzip") && !is("deflate"))
    return ErrorReply(
        Invalid("expected the Content-Encoding gzip or deflate, got ",
                Quote(request.content_encoding)),
        415);
  absl::StatusOr<std::string> body = Inflate(request.body, body_limit());
  if (!body.ok()) return ErrorReply(body.status());
  request.body = *std::move(body);
  return Screen(request, std::ssize(request.body));
}

void Route::Handle(HttpRequest request, Respond respond) const {
  if (std::optional<HttpReply> refusal = Decompress(request))
    return respond(*std::move(refusal));
  if (entry_->answer == nullptr)
    return InferOverHttp(service_, names_.model, names_.version,
                         std::move(request), std::move(respond));
  const Json body =
      request.body.empty()
          ? Json::object()
          : Json::parse(request.body, nullptr, /*allow_exceptions=*/false);
  Answer answer =
      body.is_object()
          ? entry_->answer(service_, names_, body)
          : Invalid("expected the body to be a JSON object, or empty");
  respond(answer.ok() ? *std::move(answer) : ErrorReply(answer.status()));
}

}  // namespace inlay
