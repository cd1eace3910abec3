// One gRPC call: its messages, its deadline and its status, as gRPC's
// doc/PROTOCOL-HTTP2.md lays them on a stream.
//
// gRPC's own server cannot keep one client from harming another. It holds a
// whole message before anything can see its size, inflates it without a bound,
// and when memory is short cancels calls at random.
#ifndef SERVER_GRPC_CALL_H_
#define SERVER_GRPC_CALL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "server/admission/payload.h"
#include "server/grpc/http2.h"
#include "server/grpc/method.h"
#include "server/service/service.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace inlay {

// What the calls on all connections share.
struct GrpcPort {
  Service& service;
  // Of the APIs, and then those of health checking and reflection.
  std::vector<Method> methods;
  std::vector<absl::string_view> api_services;  // Each once.
  std::atomic<int> calls = 0;
  std::atomic<int> watchers = 0;  // Of those, on the server's health.
  std::atomic<int> reflections = 0;
};

// The bytes that precede a message of this size.
std::string MessagePrefix(size_t bytes);

// A message is read only when the subclass asks for one, and is checked against
// the token, its limit and the transfer budget before it is held.
class Call : public Http2Stream {
 public:
  // Both must outlive this.
  Call(GrpcPort& port, const Method& method) : port_(port), method_(method) {
    ++port_.calls;
  }
  ~Call() override { --port_.calls; }

 protected:
  // It has passed the checks on its headers, and its first message is read.
  virtual void OnStart(const Headers&) {}
  // No other is read until ReadNext.
  virtual void OnMessage(Payload message) = 0;
  // In place of a message. No more are read.
  virtual void OnUnread(const absl::Status& error) { Finish(error); }
  // In place of a message, if it takes many.
  virtual void OnLastMessage() { Finish(absl::OkStatus()); }
  // It has finished, or its client has gone.
  virtual void OnEnded() {}
  // Once in each interval.
  virtual void OnLook() {}
  virtual Clock::duration look_interval() const;

  void OnAllSent() override {}
  void OnServerStop() override {}

  void ReadNext();

  // `message` begins with its prefix.
  void SendMessage(Outgoing message);
  // Finishes the call if there is no room for it.
  void SendMessage(const google::protobuf::MessageLite& message);

  // Only the first call counts. The messages before it are still sent.
  void Finish(const absl::Status& status);

  // Of the inference request whose message has just been read or refused.
  std::unique_ptr<RequestRecord> TakeRecord();

  GrpcPort& port() const { return port_; }
  Service& service() const { return port_.service; }
  const Method& method() const { return method_; }
  bool ended() const { return stop_.stop_requested(); }

  // These are thread-safe.
  const std::shared_ptr<ClientAccount>& client() const { return client_; }
  Clock::time_point deadline() const { return deadline_; }
  std::stop_token stop() const { return stop_.get_token(); }

 private:
  enum class Coding : uint8_t { kIdentity, kZlib, kUnknown };

  void OnOpen(const Headers& headers) final;
  void OnData(absl::string_view bytes) final;
  void OnDataEnd() final;
  void OnAlarm() final;
  void OnClosed() final;

  absl::Status Admit(const Headers& headers);
  void BeginRecord();
  size_t Feed(absl::string_view bytes);
  absl::Status BeginMessage();
  void EndMessage();
  void Inflated(absl::StatusOr<Payload> message);
  void Refuse(const absl::Status& error);
  void Stop();

  GrpcPort& port_;
  const Method& method_;
  std::shared_ptr<ClientAccount> client_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Coding coding_ = Coding::kIdentity;
  std::stop_source stop_;
  Caller caller_;
  std::unique_ptr<RequestRecord> record_;  // Of a request that is arriving.
  bool responded_ = false;

  bool reading_ = false;  // A message is wanted.
  bool feeding_ = false;  // Feed is on the stack.
  bool data_ended_ = false;
  bool overflowed_ = false;  // The backlog found no room, and was dropped.
  bool refused_ = false;  // A message was, so the rest of the data is dropped.
  std::string prefix_;    // Of the message that is arriving, as far as it has.
  int64_t length_ = 0;
  Payload message_;
  // What came while none was wanted. The stream's window bounds it.
  TransferBudget::Lease backlog_lease_;
  absl::Cord backlog_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_CALL_H_
