#include "server/grpc/unary_call.h"

#include <chrono>
#include <stop_token>
#include <utility>

#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>
#include "server/protocol/message_call.h"

namespace inlay {
namespace {

// Waits for a call from the moment that it is made, and deletes itself when
// gRPC has sent its reply and reported it done.
class UnaryCall final : public MessageCall {
 public:
  explicit UnaryCall(InferQueue& queue) : queue_(queue) {
    ++queue_.calls();
    context_.AsyncNotifyWhenDone(&done_);
    queue_.handlers().RequestModelInfer(&context_, &message_, &writer_,
                                        queue_.completions(),
                                        queue_.completions(), &arrived_);
  }
  ~UnaryCall() override { --queue_.calls(); }

 private:
  using Event = InferQueue::Event;

  std::stop_token stop() const override { return client_.get_token(); }
  std::chrono::steady_clock::time_point deadline() const override {
    return DeadlineOf(context_);
  }

  void Send(inference::ModelInferResponse response,
            Admission::Ticket ticket) override {
    ticket_ = std::move(ticket);
    bool owned = false;
    status_ =
        grpc::SerializationTraits<inference::ModelInferResponse>::Serialize(
            response, &message_, &owned);
    Answer();
  }

  void Fail(const absl::Status& status) override {
    status_ = ToGrpc(status);
    Answer();
  }

  // Threads that write to one connection at once make gRPC pass the work to yet
  // another. So the queue's thread sends every reply but a lone client's, for
  // which waking it would only add delay.
  void Answer() {
    // This one, the one that is awaited, and the client's last if that is not
    // yet reported done.
    constexpr int kLoneClientCalls = 3;
    queue_.is_this_thread() || queue_.calls() <= kLoneClientCalls
        ? Finish()
        : queue_.Post(answered_);
  }

  // The call may be deleted before this returns.
  void Finish() { writer_.Finish(message_, status_, &sent_); }

  void OnArrived(bool ok) {
    // The server has shut down, and gRPC reports nothing more of this call.
    if (!ok) return delete this;
    AwaitUnaryCall(queue_);
    const absl::Status read =
        queue_.handlers().Read(context_, message_, request());
    read.ok() ? queue_.handlers().service().Infer(*this) : Fail(read);
  }

  void OnDone() {
    if (context_.IsCancelled()) client_.request_stop();
    CountEvent();
  }

  void CountEvent() {
    if (--events_left_ == 0) delete this;
  }

  InferQueue& queue_;
  Event arrived_ = [this](bool ok) { OnArrived(ok); };
  Event answered_ = [this](bool) { Finish(); };
  Event done_ = [this](bool) { OnDone(); };
  Event sent_ = [this](bool) { CountEvent(); };
  int events_left_ = 2;  // The last two come in either order.

  grpc::ServerContext context_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  grpc::ByteBuffer message_;  // The request, and later the reply.
  grpc::Status status_;
  std::stop_source client_;
  Admission::Ticket ticket_;
};

}  // namespace

void AwaitUnaryCall(InferQueue& queue) { new UnaryCall(queue); }

}  // namespace inlay
