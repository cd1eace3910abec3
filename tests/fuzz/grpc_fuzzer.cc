// The input is a ModelInferRequest. It must get one answer, which a client can
// parse.
#include <chrono>
#include <future>
#include <memory>
#include <stop_token>
#include <utility>

#include "server/kserve/message_call.h"
#include "server/kserve/message_cost.h"
#include "tests/fuzz/service.h"

namespace inlay {
namespace {

// Deletes itself when it is answered.
class Call final : public kserve::MessageCall {
 public:
  using MessageCall::request;

  std::promise<absl::Status> answer;

 private:
  RequestRecord& record() override { return record_; }
  const std::shared_ptr<ClientAccount>& client() const override {
    return client_;
  }
  std::stop_token stop() const override { return {}; }
  std::chrono::steady_clock::time_point deadline() const override {
    return std::chrono::steady_clock::time_point::max();
  }

  void Send(inference::ModelInferResponse response,
            ReplyHold /*hold*/) override {
    Require(response.ParseFromString(response.SerializeAsString()),
            "the reply does not parse");
    Fail(absl::OkStatus());
  }

  void Fail(const absl::Status& status) override {
    std::unique_ptr<Call>(this)->answer.set_value(status);
  }

  RequestRecord record_{FuzzedService().tracer(), {}, {}};
  const std::shared_ptr<ClientAccount> client_ = FuzzedService().NewClient();
};

}  // namespace

void Fuzz(absl::string_view input) {
  auto call = std::make_unique<Call>();
  if (!kserve::MeasureInferRequest(input).ok() ||
      !call->request().ParseFromArray(input.data(),
                                      static_cast<int>(input.size())))
    return;
  std::future<absl::Status> answer = call->answer.get_future();
  FuzzedService().Infer(*call.release());
  RequireClear(answer.get());
}

}  // namespace inlay
