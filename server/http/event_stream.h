// A reply of server-sent events, which are written as they come.
#ifndef SERVER_HTTP_EVENT_STREAM_H_
#define SERVER_HTTP_EVENT_STREAM_H_

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "server/base/background_pool.h"
#include "server/http/message.h"
#include "server/model/servable.h"

namespace inlay {

// Appends an event. `data` has no line break.
void AppendEvent(absl::string_view data, std::string& events);

// One thread uses it at a time. Its first events begin the reply.
class EventStream {
 public:
  EventStream(Respond respond, BackgroundPool& background);

  bool has_begun() const { return !respond_; }

  // `when_sent` is as for Invocation::Emit. Send no more until it is called.
  void Send(std::string events, ReplyHold hold, Invocation::Resume when_sent);
  void SendLast(std::string events, ReplyHold hold) {
    Send(std::move(events), std::move(hold), nullptr);
  }

 private:
  class Channel;

  Respond respond_;
  const std::shared_ptr<Channel> channel_;
};

}  // namespace inlay

#endif  // SERVER_HTTP_EVENT_STREAM_H_
