#include "server/http/infer.h"

#include <chrono>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"
#include "server/http/compression.h"
#include "server/http/reply_writer.h"
#include "server/http/request_reader.h"
#include "server/names.h"
#include "server/protocol/message_call.h"

namespace inlay {
namespace {

// Deletes itself when it is answered.
class HttpCall final : public MessageCall {
 public:
  HttpCall(const HttpRequest& http, Respond respond)
      : coding_(absl::AsciiStrToLower(http.accept_encoding)),
        stop_(http.stop),
        respond_(std::move(respond)) {}

  void Start(Service& service, const std::string& model,
             const std::string& version, HttpRequest http) {
    request().set_model_name(model);
    request().set_model_version(version);
    absl::StatusOr<BinaryOutputs> binary =
        Read(service.repository(), std::move(http));
    if (!binary.ok()) return service.Reject(*this, binary.status());
    binary_ = *std::move(binary);
    service.Infer(*this);
  }

 private:
  absl::StatusOr<BinaryOutputs> Read(const Repository& repository,
                                     HttpRequest http) {
    const absl::string_view body = http.body;
    if (http.json_length.empty()) return ReadInferBody(body, "", request());
    uint64_t length = 0;
    if (!absl::SimpleAtoi(http.json_length, &length) || length > body.size()) {
      return Invalid("expected ", kJsonLengthHeader,
                     " to be a number of at most ", body.size(), ", got ",
                     Quote(http.json_length));
    }
    if (length > 0)
      return ReadInferBody(body.substr(0, length), body.substr(length),
                           request());
    INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                           repository.Find(model_name(), model_version()));
    return ReadBareBody(std::move(http.body), model->ports, request());
  }

  std::stop_token stop() const override { return stop_; }
  std::chrono::steady_clock::time_point deadline() const override {
    return std::chrono::steady_clock::time_point::max();
  }

  absl::StatusOr<HttpReply> Write(
      const inference::ModelInferResponse& response) const {
    INLAY_ASSIGN_OR_RETURN(HttpReply reply, InferReply(response, binary_));
    // Libraries list several codings by default, and compressing a tensor can
    // take longer than computing it. A client that names just one means it.
    if (coding_ == "gzip" || coding_ == "deflate") {
      INLAY_ASSIGN_OR_RETURN(reply.body,
                             Deflate(reply.body, coding_ == "gzip"));
      reply.headers.emplace_back("Content-Encoding", coding_);
    }
    return reply;
  }

  void Send(inference::ModelInferResponse response,
            Admission::Ticket ticket) override {
    absl::StatusOr<HttpReply> reply = Write(response);
    if (!reply.ok()) return Fail(reply.status());
    ticket.Answer(std::ssize(reply->body));
    reply->ticket = std::move(ticket);
    std::unique_ptr<HttpCall>(this)->respond_(*std::move(reply));
  }

  void Fail(const absl::Status& status) override {
    std::unique_ptr<HttpCall>(this)->respond_(ErrorReply(status));
  }

  const std::string coding_;
  const std::stop_token stop_;
  const Respond respond_;
  BinaryOutputs binary_;
};

}  // namespace

void InferOverHttp(Service& service, const std::string& model,
                   const std::string& version, HttpRequest request,
                   Respond respond) {
  auto* call = new HttpCall(request, std::move(respond));
  call->Start(service, model, version, std::move(request));
}

}  // namespace inlay
