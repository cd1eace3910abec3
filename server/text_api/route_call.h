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
      : service_(service),
        http_(std::move(http)),
        respond_(std::move(respond)) {}

  void StartFromJson() {
    awaited = service_.Await();
    ParseBody(service_, http_, /*work_bytes=*/0,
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
    http_.body.Clear();
    if (!status.ok()) return service_.Reject(*this, status);
    service_.Infer(*this);
  }

  void Fail(const absl::Status& status) override {
    std::unique_ptr<RouteCall>(this)->respond_(status);
  }

  Service& service_;
  HttpRequest http_;
  Respond respond_;
  std::string model_name_;
  ModelHandle model_;  // Until it is admitted.

 private:
  const std::string& model_name() const final { return model_name_; }
  const std::string& model_version() const final { return nothing_; }
  const std::string& id() const final { return nothing_; }
  std::chrono::steady_clock::time_point deadline() const final {
    return std::chrono::steady_clock::time_point::max();
  }
  ModelHandle TakeModel() final { return std::move(model_); }
  const std::shared_ptr<ClientAccount>& client() const final {
    return http_.client;
  }
  std::stop_token stop() const final { return http_.stop; }
  SequenceId sequence_id() const final { return {}; }
  absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs()
      const override {
    return std::vector<RequestedOutput>();
  }

  const std::string nothing_;
};

}  // namespace inlay

#endif  // SERVER_TEXT_API_ROUTE_CALL_H_
