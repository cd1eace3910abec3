#include "server/grpc/stream.h"

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <stop_token>
#include <utility>

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>
#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/names.h"
#include "server/protocol/message_call.h"

namespace inlay {
namespace {

using Event = InferQueue::Event;

// Reading pauses at this many unsent replies. It is enough to keep a large pool
// busy, and a quarter of the default queue.
constexpr size_t kMaxUnsent = 256;
// A client that reads no reply for this long, while more wait, is cut off.
constexpr std::chrono::seconds kStallLimit{60};

// One request of a stream. It is answered on any thread, and all else happens
// on the queue's.
class Exchange final : public MessageCall {
 public:
  Exchange(InferQueue& queue, const grpc::ServerContext& context,
           std::stop_token stop, std::function<void()> on_answer)
      : queue_(queue),
        context_(context),
        stop_(std::move(stop)),
        on_answer_(std::move(on_answer)) {}

  void Start(grpc::ByteBuffer& message) {
    const absl::Status read =
        queue_.handlers().Read(context_, message, request());
    unread_ = !read.ok();
    read.ok() ? queue_.handlers().service().Infer(*this) : Fail(read);
  }

  // Whether the message could not be read.
  bool unread() const { return unread_; }
  bool answered() const { return answered_; }
  const grpc::ByteBuffer& reply() const { return reply_; }
  const grpc::Status& status() const { return status_; }

 private:
  std::stop_token stop() const override { return stop_; }
  std::chrono::steady_clock::time_point deadline() const override {
    return DeadlineOf(context_);
  }

  void Send(inference::ModelInferResponse response,
            Admission::Ticket ticket) override {
    ticket_ = std::move(ticket);
    Answer(std::move(response), "");
  }

  void Fail(const absl::Status& status) override {
    status_ = ToGrpc(status);
    inference::ModelInferResponse response;
    response.set_id(id());
    request() = {};
    Answer(std::move(response), ValidUtf8(status_.error_message()));
  }

  void Answer(inference::ModelInferResponse response,
              const std::string& error) {
    inference::ModelStreamInferResponse message;
    (*response.mutable_parameters())["triton_final_response"].set_bool_param(
        true);
    *message.mutable_infer_response() = std::move(response);
    message.set_error_message(error);
    if (const absl::Status fits =
            CheckMessageSize("reply", message.ByteSizeLong());
        !fits.ok()) {
      request() = {};
      return Fail(fits);
    }
    bool owned = false;
    grpc::SerializationTraits<inference::ModelStreamInferResponse>::Serialize(
        message, &reply_, &owned);
    queue_.Post(posted_);
  }

  InferQueue& queue_;
  const grpc::ServerContext& context_;
  const std::stop_token stop_;
  const std::function<void()> on_answer_;
  Event posted_ = [this](bool) {
    answered_ = true;
    const std::function<void()> tell = on_answer_;  // It may delete this.
    tell();
  };
  bool unread_ = false;
  bool answered_ = false;
  grpc::ByteBuffer reply_;
  grpc::Status status_;
  Admission::Ticket ticket_;
};

// Its requests run side by side, and are answered in order. It deletes itself
// when they have all ended and gRPC has reported it done.
class Stream {
 public:
  explicit Stream(InferQueue& queue) : queue_(queue) {
    ++queue_.streams();
    context_.AsyncNotifyWhenDone(&on_done_);
    queue_.handlers().RequestModelStreamInfer(
        &context_, &stream_, queue_.completions(), queue_.completions(),
        &on_arrived_);
  }
  ~Stream() { --queue_.streams(); }

 private:
  void OnArrived(bool ok) {
    if (!ok) return delete this;
    AwaitStream(queue_);
    ends_on_error_ = HeaderOf(context_, "triton_grpc_error") == "true";
    if (const absl::Status screened = queue_.handlers().Screen(context_, 0);
        !screened.ok())
      End(ToGrpc(screened));
    Proceed();
  }

  void OnRead(bool ok) {
    reading_ = false;
    all_read_ = !ok;
    if (ok && !ending_) {
      Exchange& exchange = exchanges_.emplace_back(
          queue_, context_, client_.get_token(), [this] { Proceed(); });
      exchange.Start(message_);
      // It may have been a step of any sequence, so no more are run.
      all_read_ = exchange.unread();
    }
    message_.Clear();
    Proceed();
  }

  void OnWritten(bool ok) {
    writing_ = false;
    exchanges_.pop_front();
    if (!ok) End(grpc::Status::CANCELLED);
    Proceed();
  }

  void OnDone() {
    done_ = true;
    if (watching_) alarm_.Cancel();
    End(grpc::Status::CANCELLED);
    Proceed();
  }

  void OnAlarm() {
    watching_ = false;
    if (writing_ &&
        std::chrono::system_clock::now() - write_began_ >= kStallLimit) {
      End(grpc::Status::CANCELLED);
      context_.TryCancel();
    }
    Proceed();
  }

  // Nothing more is read or written.
  void End(const grpc::Status& status) {
    if (!ending_) ending_ = status;
    client_.request_stop();
  }

  // Takes whatever step has become possible.
  void Proceed() {
    while (!writing_ && !exchanges_.empty() && exchanges_.front().answered()) {
      const Exchange& first = exchanges_.front();
      if (first.unread() || (ends_on_error_ && !first.status().ok()))
        End(first.status());
      if (ending_) {
        exchanges_.pop_front();
      } else {
        writing_ = true;
        write_began_ = std::chrono::system_clock::now();
        stream_.Write(first.reply(), &on_written_);
      }
    }
    if (!ending_ && !all_read_ && !reading_ && exchanges_.size() < kMaxUnsent) {
      reading_ = true;
      stream_.Read(&message_, &on_read_);
    }
    if (writing_ && exchanges_.size() > 1 && !ending_ &&
        !std::exchange(watching_, true)) {
      alarm_.Set(queue_.completions(), write_began_ + kStallLimit, &on_alarm_);
    }
    if (!exchanges_.empty()) return;
    if (!done_ && !finished_ && (ending_ || all_read_)) {
      finished_ = finishing_ = true;
      stream_.Finish(ending_.value_or(grpc::Status::OK), &on_finished_);
    }
    if (done_ && !reading_ && !finishing_ && !watching_) delete this;
  }

  InferQueue& queue_;
  Event on_arrived_ = [this](bool ok) { OnArrived(ok); };
  Event on_read_ = [this](bool ok) { OnRead(ok); };
  Event on_written_ = [this](bool ok) { OnWritten(ok); };
  Event on_done_ = [this](bool) { OnDone(); };
  Event on_alarm_ = [this](bool) { OnAlarm(); };
  Event on_finished_ = [this](bool) {
    finishing_ = false;
    Proceed();
  };

  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{
      &context_};
  grpc::ByteBuffer message_;
  std::stop_source client_;
  std::list<Exchange> exchanges_;  // Those not yet sent.
  grpc::Alarm alarm_;
  std::chrono::system_clock::time_point write_began_;
  bool ends_on_error_ = false;
  std::optional<grpc::Status> ending_;

  // Whether gRPC has each operation in hand.
  bool reading_ = false;
  bool writing_ = false;
  bool finishing_ = false;
  bool watching_ = false;
  bool all_read_ = false;
  bool finished_ = false;  // Finish has been called.
  bool done_ = false;
};

}  // namespace

void AwaitStream(InferQueue& queue) { new Stream(queue); }

}  // namespace inlay
