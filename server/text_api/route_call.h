// An inference that a route makes for its client, of a model that it chooses.
#ifndef SERVER_TEXT_API_ROUTE_CALL_H_
#define SERVER_TEXT_API_ROUTE_CALL_H_

#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/json/json.h"
#include "server/http/message.h"
#include "server/service/service.h"
#include "server/text_api/body.h"

namespace inlay {

// Deletes itself when it is answered.
class RouteCall : public InferCall {
 public:
  RouteCall(Service& service, HttpRequest http, Respond respond)
      : service(service),
        http_request(std::move(http)),
        responder(std::move(respond)) {}

  void StartFromJson() {
    awaited = service.Await();
    ParseBody(service, http_request, /*work_bytes=*/0,
              [this](absl::StatusOr<JsonDocument> body) {
                const absl::Status status =
                    body.ok() ? Read(body->root()) : body.status();
                body = JsonDocument();
                Submit(status);
              });
  }

 protected:
  // It sets the model and its name.
  virtual absl::Status Read(const JsonValue& body) = 0;

  void Submit(const absl::Status& status) {
    http_request.body.Clear();
    if (!status.ok()) return service.Reject(*this, status);
    service.Infer(*this);
  }

  void Fail(const absl::Status& status) override {
    std::unique_ptr<RouteCall>(this)->responder(status);
  }

  Service& service;
  HttpRequest http_request;
  Respond responder;
  std::string chosen_name;
  ModelHandle chosen_model;  // Until it is admitted.

 private:
  const std::string& model_name() const final { return chosen_name; }
  const std::string& model_version() const final { return nothing_; }
  const std::string& id() const final { return nothing_; }
  std::chrono::steady_clock::time_point deadline() const final {
    return std::chrono::steady_clock::time_point::max();
  }
  ModelHandle TakeModel() final { return std::move(chosen_model); }
  RequestRecord& record() final { return *http_request.record; }
  const std::shared_ptr<ClientAccount>& client() const final {
    return http_request.client;
  }
  std::stop_token stop() const final { return http_request.stop; }
  SequenceId sequence_id() const final { return {}; }
  absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs()
      const override {
    return std::vector<RequestedOutput>();
  }

  const std::string nothing_;
};

}  // namespace inlay

#endif  // SERVER_TEXT_API_ROUTE_CALL_H_
