// An inference call whose request and reply are the protocol's messages.
#ifndef SERVER_KSERVE_MESSAGE_CALL_H_
#define SERVER_KSERVE_MESSAGE_CALL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "engine/tensor/status.h"
#include "proto/inference.pb.h"
#include "server/kserve/codec.h"
#include "server/service/infer_call.h"
#include "server/service/service.h"

namespace inlay::kserve {

// A subclass for each transport fills `request()`, and sends what Send is
// given.
class MessageCall : public InferCall {
 public:
  const std::string& model_name() const final { return request_.model_name(); }
  const std::string& model_version() const final {
    return request_.model_version();
  }
  const std::string& id() const final { return request_.id(); }
  absl::string_view first_input() const final {
    if (request_.inputs().empty()) return "";
    return request_.inputs(0).name();
  }
  int64_t bytes() const final {
    return static_cast<int64_t>(request_.SpaceUsedLong()) +
           shared_.input_bytes();
  }

  absl::StatusOr<RequestParameters> Parameters() const final {
    return DecodeParameters(request_);
  }
  SequenceId sequence_id() const final { return DecodeSequenceId(request_); }
  absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs() const final {
    return DecodeRequestedOutputs(request_);
  }
  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const final {
    return DecodeInputTensors(request_, shared_, specs);
  }
  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes) final {
    return writer_.AllocateOutput(position, bytes);
  }
  void FreeOutputs() final {
    writer_.FreeOutputs();
    inference::ModelInferResponse().Swap(&response_);
  }

  absl::Status Complete(const Model& model,
                        absl::Span<const ReplyOutput> outputs) final {
    INLAY_ASSIGN_OR_RETURN(response_, TakeResponse(model, outputs));
    return absl::OkStatus();
  }

  void Succeed(const Model& /*model*/,
               absl::Span<const ReplyOutput> /*outputs*/,
               ReplyHold hold) final {
    // A client that is slow to read should hold only its reply.
    FreeRequest();
    Send(std::move(response_), std::move(hold));
  }

 protected:
  inference::ModelInferRequest& request() { return request_; }

  // Once `request()` is filled.
  void SubmitTo(Service& service) {
    absl::StatusOr<SharedTensors> shared =
        SharedTensors::Find(request_, service.shared_memory());
    const absl::Status status =
        shared.ok()
            ? service.CheckSize(CallKind::kInference, shared->input_bytes())
            : shared.status();
    if (!status.ok()) return service.Reject(*this, status);
    shared_ = *std::move(shared);
    service.Infer(*this);
  }

  void FreeRequest() { inference::ModelInferRequest().Swap(&request_); }

  // With the outputs that have been allocated. The next reply's can then be.
  absl::StatusOr<inference::ModelInferResponse> TakeResponse(
      const Model& model, absl::Span<const ReplyOutput> outputs) {
    auto response = writer_.Complete(model, id(), outputs);
    if (response.ok()) INLAY_RETURN_IF_ERROR(shared_.Write(*response));
    return response;
  }

  // Like Fail, it is the service's last use of the call.
  virtual void Send(inference::ModelInferResponse response, ReplyHold hold) = 0;

 private:
  inference::ModelInferRequest request_;
  SharedTensors shared_;
  ResponseWriter writer_;
  inference::ModelInferResponse response_;  // Once it is complete.
};

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_MESSAGE_CALL_H_
