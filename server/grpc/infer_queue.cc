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

// The queue whose thread this is, if any.
thread_local const InferQueue* serving = nullptr;

}  // namespace

// Waits for a call from the moment that it is made, and deletes itself when
// gRPC has sent its reply and reported it done.
class InferQueue::Call final : public InferCall {
 public:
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
    status_ = grpc::SerializationTraits<Response>::Serialize(response_,
                                                             &message_, &owned);
    // A client that is slow to read should hold only what its ticket counts.
    request_ = {};
    response_ = {};
    owner_.Send(*this);
  }

  void Fail(const absl::Status& status) override {
    status_ = ToGrpc(status);
    owner_.Send(*this);
  }

  // The call may be deleted before this returns.
  void Finish() { writer_.Finish(message_, status_, &sent_); }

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

  void OnDone() {
    if (context_.IsCancelled()) client_.request_stop();
    CountEvent();
  }

  void CountEvent() {
    if (--events_left_ == 0) delete this;
  }

  InferQueue& owner_;
  Event arrived_ = [this](bool ok) { OnArrived(ok); };
  Event done_ = [this](bool) { OnDone(); };
  Event sent_ = [this](bool) { CountEvent(); };
  int events_left_ = 2;  // The last two come in either order.

  grpc::ServerContext context_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  grpc::ByteBuffer message_;  // The request, and later the reply.
  grpc::Status status_;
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

// Threads that write to one connection at once make gRPC pass the work to yet
// another. So the queue's thread sends every reply but a lone client's, for
// which waking it would only add delay.
void InferQueue::Send(Call& call) {
  // This one, the one that is awaited, and the client's last if that is not yet
  // reported done.
  constexpr int kLoneClientCalls = 3;
  if (serving == this || calls_ <= kLoneClientCalls) return call.Finish();
  const std::lock_guard lock(mutex_);
  answered_.push_back(&call);
  if (answered_.size() > 1) return;
  alarm_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), &rung_);
}

void InferQueue::SendAnswered() {
  std::unique_lock lock(mutex_);
  const std::vector<Call*> calls = std::exchange(answered_, {});
  lock.unlock();
  for (Call* call : calls) call->Finish();
}

void InferQueue::Serve() {
  serving = this;
  void* tag = nullptr;
  for (bool ok = false; calls_ > 0 && queue_->Next(&tag, &ok);) {
    // It may delete its call, and so itself.
    const Event event = *static_cast<Event*>(tag);
    event(ok);
  }
}

}  // namespace inlay
