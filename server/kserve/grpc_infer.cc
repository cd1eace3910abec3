#include "server/kserve/grpc_infer.h"

#include <google/protobuf/io/coded_stream.h>

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/base/text.h"
#include "server/kserve/message_call.h"
#include "server/kserve/message_cost.h"
#include "server/service/parsing.h"

namespace inlay::kserve {
namespace {

using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

// Reading pauses at this many unsent replies. It is enough to keep a large pool
// busy, and a quarter of the default queue.
constexpr size_t kMaxUnsent = 256;

// What precedes the `size` bytes of a field.
std::string FieldPrefix(uint32_t number, size_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t bytes[16];
  uint8_t* end =
      CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, bytes);
  return {bytes, CodedOutputStream::WriteVarint64ToArray(size, end)};
}

enum class ReplyKind : uint8_t { kUnary, kPartial, kFinal };

// `response` as a message, or on a stream inside one. Large tensors are moved,
// where serialising would copy them.
absl::StatusOr<decltype(Outgoing::pieces)> Encode(
    ModelInferResponse response, ReplyKind kind,
    const std::string& error = "") {
  constexpr size_t kWorthMoving = 4 << 10;
  const bool is_streamed = kind != ReplyKind::kUnary;
  std::string outer;
  if (is_streamed)
    (*response.mutable_parameters())["triton_final_response"].set_bool_param(
        kind == ReplyKind::kFinal);
  const size_t size = response.ByteSizeLong();
  if (is_streamed) {
    ModelStreamInferResponse message;
    message.set_error_message(error);
    outer =
        message.SerializeAsString() +
        FieldPrefix(ModelStreamInferResponse::kInferResponseFieldNumber, size);
  }
  INLAY_RETURN_IF_ERROR(CheckMessageSize("reply", outer.size() + size));
  google::protobuf::RepeatedPtrField<std::string> tensors;
  tensors.Swap(response.mutable_raw_output_contents());
  decltype(Outgoing::pieces) pieces;
  response.AppendToString(
      &pieces.emplace_back(MessagePrefix(outer.size() + size) + outer));
  for (std::string& raw : tensors) {
    pieces.back() += FieldPrefix(
        ModelInferResponse::kRawOutputContentsFieldNumber, raw.size());
    if (raw.size() < kWorthMoving) {
      pieces.back() += raw;
    } else {
      pieces.push_back(std::move(raw));
      pieces.emplace_back();
    }
  }
  return pieces;
}

// A stream's requests run side by side, and are answered in order: all the
// replies to one come before any to the next. A unary call is the case of one
// request and one reply, whose failure is the call's.
class InferenceCall final : public Call {
 public:
  using Call::Call;

 private:
  // One request. It is parsed and answered on any thread, and keeps its call
  // until that has been told.
  class Exchange final : public MessageCall, public ReplyStream {
   public:
    Exchange(InferenceCall& call, int64_t turn)
        : call_(call), turn_(turn), keep_(call.shared_from_this()) {}

    void Start(Payload message) {
      message_ = std::move(message);
      if (call_.is_stream()) {
        held_ = {client(), TransferBudget::Use::kRequest,
                 TransferBudget::kNoTurn};
        if (!held_.TryResize(kBookkeepingBytes))
          return Submit(service().RefuseForRoom());
      }
      if (message_.size() > kBriefParseBytes)
        return service().background().Post([this] { ParseLong(Measure()); });
      const absl::StatusOr<int64_t> cost = Measure();
      if (!cost.ok()) return Submit(cost.status());
      if (*cost > kBriefParseBytes) return ParseLong(cost);
      Submit(Parse());
    }

    // For a message that could not be read.
    void Abandon(const absl::Status& error) {
      unread = true;
      Fail(error);
    }

    int64_t turn() const override { return turn_; }

    bool unread = false;
    bool answered = false;
    // Once it is answered.
    absl::Status status;
    Outgoing reply;
    // Until then, a reply that is not its last and has not been given to the
    // stream, and what to call once one has been sent. Only the call's thread
    // uses these.
    std::optional<Outgoing> partial;
    Invocation::Resume when_sent;

   private:
    Service& service() const { return call_.service(); }

    // Returns the memory that parsing takes.
    absl::StatusOr<int64_t> Measure() const {
      INLAY_ASSIGN_OR_RETURN(const MessageCost cost,
                             MeasureInferRequest(message_.bytes()));
      INLAY_RETURN_IF_ERROR(
          service().CheckSize(CallKind::kInference, cost.value_bytes));
      return cost.peak_bytes;
    }

    absl::Status Parse() {
      const bool parsed = request().ParseFromString(message_.bytes());
      std::string().swap(message_.bytes());
      if (parsed) return absl::OkStatus();
      FreeRequest();
      return Invalid("the message is not a valid ModelInferRequest");
    }

    void ParseLong(const absl::StatusOr<int64_t>& cost) {
      if (!cost.ok()) return SubmitSoon(cost.status());
      awaited = service().Await();
      ParseInBackground(
          message_, *cost, stop(), service().background(),
          [this](bool granted) {
            SubmitSoon(granted ? Parse() : absl::CancelledError());
          });
    }

    void SubmitSoon(const absl::Status& parsed) {
      call_.Post([this, parsed] { Submit(parsed); });
    }

    // On the call's thread, so that a stream's requests keep their order.
    void Submit(const absl::Status& parsed) {
      message_.Clear();
      if (!parsed.ok()) {
        service().CountUnread(parsed);
        return Abandon(parsed);
      }
      SubmitTo(service());
      call_.OnSubmitted();
    }

    RequestRecord& record() override { return *record_; }
    const std::shared_ptr<ClientAccount>& client() const override {
      return call_.client();
    }
    std::stop_token stop() const override { return call_.stop(); }
    Clock::time_point deadline() const override { return call_.deadline(); }

    ReplyStream* stream() override {
      return call_.is_stream() ? this : nullptr;
    }

    void SendPartial(const Model& model, absl::Span<const ReplyOutput> outputs,
                     ReplyHold hold, Invocation::Resume resume) override {
      auto response = TakeResponse(model, outputs);
      auto pieces = response.ok()
                        ? Encode(*std::move(response), ReplyKind::kPartial)
                        : response.status();
      call_.Post([this, hold = std::move(hold), pieces = std::move(pieces),
                  resume = std::move(resume)]() mutable {
        if (!pieces.ok()) return resume(pieces.status());
        partial = {.hold = std::move(hold), .pieces = *std::move(pieces)};
        when_sent = std::move(resume);
        call_.Proceed();
      });
    }

    void Send(ModelInferResponse response, ReplyHold hold) override {
      auto pieces =
          Encode(std::move(response),
                 call_.is_stream() ? ReplyKind::kFinal : ReplyKind::kUnary);
      if (!pieces.ok()) {
        hold.lease = {};
        return Fail(pieces.status());
      }
      reply = {.hold = std::move(hold), .pieces = *std::move(pieces)};
      Tell();
    }

    void Fail(const absl::Status& error) override {
      status = error;
      record_->status = error.code();
      if (call_.is_stream()) {
        ModelInferResponse response;
        response.set_id(id());
        auto pieces = Encode(std::move(response), ReplyKind::kFinal,
                             MessageForClient(error));
        unread |= !pieces.ok();  // Only its id can be too long to send back.
        if (pieces.ok()) reply.pieces = *std::move(pieces);
        reply.hold.lease = {client(), TransferBudget::Use::kReply, turn_};
        reply.hold.lease.Resize(std::ssize(id()));
      }
      FreeRequest();
      Tell();
    }

    void Tell() {
      TransferBudget::Lease& lease = reply.hold.lease;
      lease.Resize(lease.bytes() + held_.bytes());
      held_ = {};
      call_.Post([this] {
        answered = true;
        keep_.reset();
        call_.Proceed();  // It may destroy this.
      });
    }

    InferenceCall& call_;
    const std::unique_ptr<RequestRecord> record_ = call_.TakeRecord();
    const int64_t turn_;
    std::shared_ptr<Http2Stream> keep_;
    TransferBudget::Lease held_;
    Payload message_;
  };

  bool is_stream() const { return method().many_requests; }

  Exchange& AddExchange() {
    set_served(true);
    paused_ = false;
    Exchange& added = exchanges_.emplace_back(
        *this, is_stream() ? ++turns_ : TransferBudget::kAnyTurn);
    TellTurn();
    return added;
  }

  void OnStart(const Headers& headers) override {
    ends_on_error_ = !is_stream() || headers["triton_grpc_error"] == "true";
  }
  void OnMessage(Payload message) override {
    AddExchange().Start(std::move(message));
  }
  // It may have been part of any sequence, so no more are run.
  void OnUnread(const absl::Status& error) override {
    AddExchange().Abandon(error);
  }
  void OnLastMessage() override {
    all_read_ = true;
    Proceed();
  }
  void OnAllSent() override { Proceed(); }
  void OnEnded() override {
    if (!exchanges_.empty()) Post([this] { Proceed(); });
  }

  void OnSubmitted() {
    paused_ = is_stream();
    ReadIfRoom();
  }

  void ReadIfRoom() {
    const size_t outstanding = exchanges_.size() + unsent();
    if (!paused_ || outstanding >= kMaxUnsent ||
        (outstanding > 0 && client()->holds_much()))
      return;
    paused_ = false;
    ReadNext();
  }

  void TellTurn() {
    if (is_stream() && unsent() == 0 && !exchanges_.empty())
      client()->set_turn(exchanges_.front().turn());
  }

  // Does whatever has become possible.
  void Proceed() {
    for (; !exchanges_.empty() && exchanges_.front().answered;
         exchanges_.pop_front()) {
      Exchange& first = exchanges_.front();
      if (first.unread || (ends_on_error_ && !first.status.ok()))
        Finish(first.status);
      SendMessage(std::move(first.reply));
      if (!is_stream()) all_read_ = true;
    }
    if (ended()) {
      exchanges_.remove_if(std::mem_fn(&Exchange::answered));
      for (Exchange& exchange : exchanges_) DropPartial(exchange);
    }
    set_served(!exchanges_.empty());
    if (all_read_ && exchanges_.empty()) return Finish(absl::OkStatus());
    TellTurn();
    if (!exchanges_.empty()) AdvancePartial(exchanges_.front());
    ReadIfRoom();
  }

  // Its servable goes on only when the stream has nothing unsent, so at most
  // one such reply is held for each request.
  void AdvancePartial(Exchange& first) {
    if (first.partial) {
      SendMessage(*std::exchange(first.partial, std::nullopt));
    } else if (first.when_sent && unsent() == 0) {
      std::exchange(first.when_sent, nullptr)(absl::OkStatus());
    }
  }

  static void DropPartial(Exchange& exchange) {
    exchange.partial.reset();
    if (exchange.when_sent)
      std::exchange(exchange.when_sent, nullptr)(absl::CancelledError(
          "it was cancelled before its replies were sent"));
  }

  std::list<Exchange> exchanges_;  // Those whose replies cannot be sent yet.
  int64_t turns_ = 0;
  bool ends_on_error_ = false;
  bool paused_ = false;  // Its next message is not yet asked for.
  bool all_read_ = false;
};

}  // namespace

std::shared_ptr<Call> OpenInferenceCall(GrpcPort& port, const Method& method) {
  return Open<InferenceCall>(port, method);
}

}  // namespace inlay::kserve
