#include "server/kserve/http_infer.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/kserve/infer_reply.h"
#include "server/kserve/instances.h"
#include "server/kserve/message_call.h"
#include "server/kserve/request_reader.h"
#include "server/service/parsing.h"

namespace inlay::kserve {
namespace {

// Reading JSON may take this many times its size, besides the text itself.
constexpr int64_t kMemoryPerJsonByte = 10;
// Of a request's JSON. It is Triton's default.
constexpr int64_t kMaxJsonBytes = 64 << 20;

// How much of a body is JSON. None if the header is no number.
std::optional<int64_t> JsonBytes(const Headers& headers, int64_t body_bytes) {
  const absl::string_view given = headers[kJsonLengthHeader];
  int64_t bytes = body_bytes;
  if (given.empty() || (absl::SimpleAtoi(given, &bytes) && bytes >= 0))
    return bytes;
  return std::nullopt;
}

// Deletes itself when it is answered.
class HttpCall final : public MessageCall {
 public:
  HttpCall(Service& service, HttpRequest http, Respond respond)
      : service_(service),
        http_(std::move(http)),
        respond_(std::move(respond)) {}

  // The body has instances if it `is_version_1`.
  void Start(const std::string& model, bool is_version_1) {
    is_version_1_ = is_version_1;
    request().set_model_name(model);
    request().set_model_version(http_.PathValue("VERSION"));
    const int64_t size = http_.body.size();
    const std::optional<int64_t> json = JsonBytes(http_.headers, size);
    if (!json || *json > size) {
      return service_.Reject(
          *this,
          Invalid("expected ", kJsonLengthHeader, " to be a number of at most ",
                  size, ", got ", Quote(http_.headers[kJsonLengthHeader])));
    }
    // Binary tensors are copied, unless they are the whole body.
    const int64_t cost =
        *json == 0 ? 0 : *json * kMemoryPerJsonByte + size - *json;
    if (cost <= kBriefParseBytes) return Read(*json);
    awaited = service_.Await();
    ParseInBackground(http_.body, cost, stop(), service_.background(),
                      [this, json](bool granted) {
                        if (granted) return Read(*json);
                        service_.Reject(
                            *this, absl::CancelledError("it was cancelled"));
                      });
  }

 private:
  void Read(size_t json_bytes) {
    absl::StatusOr<BinaryOutputs> binary = Decode(json_bytes);
    http_.body.Clear();
    if (!binary.ok()) return service_.Reject(*this, binary.status());
    binary_ = *std::move(binary);
    SubmitTo(service_);
  }

  absl::StatusOr<BinaryOutputs> Decode(size_t json_bytes) {
    const absl::string_view body = http_.body.bytes();
    if (!is_version_1_ &&
        (json_bytes > 0 || http_.headers[kJsonLengthHeader].empty()))
      return ReadInferBody(body.substr(0, json_bytes), body.substr(json_bytes),
                           request());
    INLAY_ASSIGN_OR_RETURN(
        const ModelHandle model,
        service_.repository().Find(model_name(), model_version()));
    if (is_version_1_) {
      INLAY_ASSIGN_OR_RETURN(
          instances_,
          ReadInstances(body.substr(0, json_bytes), *model, request()));
      return BinaryOutputs();
    }
    return ReadBareBody(std::move(http_.body.bytes()), model->signature,
                        request());
  }

  RequestRecord& record() override { return *http_.record; }
  const std::shared_ptr<ClientAccount>& client() const override {
    return http_.client;
  }
  std::stop_token stop() const override { return http_.stop; }
  std::chrono::steady_clock::time_point deadline() const override {
    return std::chrono::steady_clock::time_point::max();
  }

  void Send(inference::ModelInferResponse response, ReplyHold hold) override {
    const std::unique_ptr<HttpCall> self(this);
    WriteInferReply(
        {.response = std::move(response),
         .binary = std::move(binary_),
         .instances = instances_,
         .coding = absl::AsciiStrToLower(http_.headers["accept-encoding"]),
         .hold = std::move(hold)},
        service_.background(), std::move(respond_));
  }

  void Fail(const absl::Status& status) override {
    http_.body.Clear();
    std::unique_ptr<HttpCall>(this)->respond_(status);
  }

  Service& service_;
  HttpRequest http_;
  Respond respond_;
  bool is_version_1_ = false;
  int64_t instances_ = 0;
  BinaryOutputs binary_;
};

}  // namespace

absl::Status CheckJsonSize(const Headers& headers, int64_t body_bytes) {
  const int64_t json =
      std::min(body_bytes, JsonBytes(headers, body_bytes).value_or(0));
  if (json <= kMaxJsonBytes) return absl::OkStatus();
  return Invalid("the JSON has ", json, " bytes, but the limit is ",
                 kMaxJsonBytes, "; send binary tensors");
}

int64_t MostInferBytes(const Headers& headers) {
  return headers[kJsonLengthHeader].empty() ? kMaxJsonBytes : INT64_MAX;
}

void InferOverHttp(Service& service, HttpRequest request, Respond respond) {
  const std::string model = request.PathValue("NAME");
  (new HttpCall(service, std::move(request), std::move(respond)))
      ->Start(model, /*is_version_1=*/false);
}

void PredictOverHttp(Service& service, HttpRequest request, Respond respond) {
  const std::string segment = request.PathValue("NAME");
  absl::string_view model = segment;
  if (absl::ConsumeSuffix(&model, ":explain"))
    return respond(
        Unsupported("KServe's :explain is not implemented by this server"));
  if (!absl::ConsumeSuffix(&model, ":predict"))
    return respond(
        absl::NotFoundError("expected the path to be /v1/models/NAME:predict"));
  (new HttpCall(service, std::move(request), std::move(respond)))
      ->Start(std::string(model), /*is_version_1=*/true);
}

}  // namespace inlay::kserve
