#include "server/grpc/infer_queue.h"

#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/tensor/status.h"
#include "server/grpc/codec.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;
using Request = inference::ModelInferRequest;
using Response = inference::ModelInferResponse;

}  // namespace

// Waits for a call from the moment that it is made, and deletes itself when
// gRPC has sent its reply and reported it done.
class InferQueue::Call final : public InferCall {
 public:
  // What the completion queue hands back.
  struct Event {
    Call* call;
    void (Call::*handle)(bool ok);
  };

  explicit Call(InferQueue& owner) : owner_(owner) {
    ++owner_.calls_;
    context_.AsyncNotifyWhenDone(&done_);
    grpc::ServerCompletionQueue* queue = owner_.queue_.get();
    owner_.handlers_.RequestModelInfer(&context_, &message_, &writer_, queue,
                                       queue, &arrived_);
  }
  ~Call() override { --owner_.calls_; }

  const std::string& model_name() const override {
    return request_.model_name();
  }
  const std::string& model_version() const override {
    return request_.model_version();
  }
  const std::string& id() const override { return request_.id(); }
  int64_t bytes() const override { return request_.SpaceUsedLong(); }
  std::stop_token stop() const override { return client_.get_token(); }

  Clock::time_point deadline() const override {
    // gRPC gives "none" as the latest time there is, which the sum would
    // overflow.
    constexpr std::chrono::years kForever{1};
    const auto left = context_.deadline() - std::chrono::system_clock::now();
    return left > kForever ? Clock::time_point::max() : Clock::now() + left;
  }

  absl::StatusOr<std::vector<absl::string_view>> RequestedOutputs()
      const override {
    return DecodeOutputNames(request_);
  }
  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const override {
    return DecodeInputTensors(request_, specs);
  }
  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes) override {
    return filler_.AllocateOutput(position, bytes);
  }

  void Succeed(const Model& model, absl::Span<const NamedTensor> outputs,
               Admission::Ticket ticket) override {
    const absl::Status completed =
        filler_.Complete(model, request_.id(), outputs);
    if (!completed.ok()) return Fail(completed);
    ticket_ = std::move(ticket);
    bool owned = false;
    const grpc::Status status = grpc::SerializationTraits<Response>::Serialize(
        response_, &message_, &owned);
    // A client that is slow to read should hold only what its ticket counts.
    request_ = {};
    response_ = {};
    writer_.Finish(message_, status, &sent_);
  }

  void Fail(const absl::Status& status) override {
    writer_.FinishWithError(ToGrpc(status), &sent_);
  }

 private:
  void OnArrived(bool ok) {
    // The server has shut down, and gRPC reports nothing more of this call.
    if (!ok) return delete this;
    new Call(owner_);
    Service& service = owner_.handlers_.service();
    const absl::Status read = Read();
    read.ok() ? service.Infer(*this) : service.Reject(*this, read);
  }

  absl::Status Read() {
    INLAY_RETURN_IF_ERROR(owner_.handlers_.Screen(context_, message_.Length()));
    if (grpc::SerializationTraits<Request>::Deserialize(&message_, &request_)
            .ok()) {
      return absl::OkStatus();
    }
    return Invalid("the message is not a valid ModelInferRequest");
  }

  void OnDone(bool ok) {
    if (context_.IsCancelled()) client_.request_stop();
    OnSent(ok);
  }

  void OnSent(bool) {
    if (--events_left_ == 0) delete this;
  }

  InferQueue& owner_;
  Event arrived_{this, &Call::OnArrived};
  Event done_{this, &Call::OnDone};
  Event sent_{this, &Call::OnSent};
  int events_left_ = 2;  // The last two come in either order.

  grpc::ServerContext context_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  grpc::ByteBuffer message_;  // The request, and later the reply.
  Request request_;
  Response response_;
  ResponseWriter filler_{response_};
  std::stop_source client_;
  Admission::Ticket ticket_;
};

InferQueue::~InferQueue() {
  if (thread_.joinable()) thread_.join();
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
  }
}

void InferQueue::Start() {
  new Call(*this);
  thread_ = std::thread(&InferQueue::Serve, this);
}

void InferQueue::Serve() {
  void* tag = nullptr;
  for (bool ok = false; calls_ > 0 && queue_->Next(&tag, &ok);) {
    const auto [call, handle] = *static_cast<Call::Event*>(tag);
    (call->*handle)(ok);
  }
}

}  // namespace inlay
