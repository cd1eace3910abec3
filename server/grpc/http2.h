// HTTP/2, as much of it as gRPC uses. nghttp2 reads and writes the frames.
#ifndef SERVER_GRPC_HTTP2_H_
#define SERVER_GRPC_HTTP2_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/admission/client_account.h"
#include "server/base/options.h"
#include "server/net/headers.h"
#include "server/net/listener.h"

namespace inlay {

class Http2Session;
class Service;

// Bytes to send, in pieces so that large ones need no copy.
struct Outgoing {
  ReplyHold hold;
  absl::InlinedVector<std::string, 1> pieces;
};

// One request and its response. A subclass gets the events. Only its
// connection's thread uses it, but for Post.
class Http2Stream : public std::enable_shared_from_this<Http2Stream> {
 public:
  using Clock = std::chrono::steady_clock;
  using Field = std::pair<absl::string_view, absl::string_view>;

  virtual ~Http2Stream() = default;

 protected:
  virtual void OnOpen(const Headers& headers) = 0;
  // The client may send only its window, and what has been passed to Allow.
  virtual void OnData(absl::string_view bytes) = 0;
  virtual void OnDataEnd() = 0;
  virtual void OnAllSent() = 0;
  virtual void OnAlarm() = 0;
  virtual void OnServerStop() = 0;
  // The last event. From then on, the methods below do nothing.
  virtual void OnClosed() = 0;

  void Allow(size_t bytes);

  // A response that has only these, or else the start of one.
  void Respond(absl::Span<const Field> headers, bool ends);
  void Send(Outgoing data);
  // They follow what has been given to Send.
  void End(std::vector<std::pair<const char*, std::string>> trailers);

  // Drops what is unsent, and closes the stream. A gRPC client reports
  // RESOURCE_EXHAUSTED if it is `for_room`, and otherwise CANCELLED.
  void Reset(bool for_room);

  // Lease::Transfer, for a lease that this stream holds. It may be reset.
  void Transfer(TransferBudget::Lease& lease, int64_t bytes);

  void SetAlarm(Clock::time_point time);

  // While any stream is, its connection is not closed to make room.
  void set_served(bool served);

  // Calls `task` on its thread, and lasts until then. Thread-safe.
  void Post(absl::AnyInvocable<void()> task);

  size_t unsent() const { return unsent_.size(); }
  Clock::time_point last_transfer() const { return last_transfer_; }
  size_t streams_on_connection() const;
  const std::shared_ptr<ClientAccount>& connection_client() const;

 private:
  friend class Http2Session;

  // Lends the next `bytes` of what is unsent to the session's output.
  void TakeUnsent(size_t bytes);
  void Close();

  std::shared_ptr<Http2Session> session_;
  int32_t id_ = 0;
  bool closed_ = false;
  bool served_ = false;
  size_t allowed_ = 0;  // Of which the client has not been told.
  Clock::time_point alarm_ = Clock::time_point::max();
  Clock::time_point last_transfer_ = Clock::now();

  std::list<Outgoing> unsent_;
  size_t unsent_bytes_ = 0;
  size_t piece_ = 0;  // The place in the first of those.
  size_t offset_ = 0;
  std::optional<std::vector<std::pair<const char*, std::string>>> trailers_;
};

struct Http2Options {
  // Makes the stream for a request. It is called on each connection's thread.
  std::function<std::shared_ptr<Http2Stream>(const Headers&)> open;
  int32_t window_bytes;  // What a client may send ahead on one stream.
  ConnectionTimes times;
};

Protocol Http2Protocol(Service& service, Http2Options options);

}  // namespace inlay

#endif  // SERVER_GRPC_HTTP2_H_
