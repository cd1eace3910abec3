#include "server/http/event_stream.h"

#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inlay {

// Passes slices to the connection, one at a time. Thread-safe.
class EventStream::Channel {
 public:
  struct Slice {
    std::string events;
    ReplyHold hold;
    Invocation::Resume when_sent;  // The last has none.
  };

  explicit Channel(BackgroundPool& background) : background_(background) {}

  void Put(Slice slice) {
    std::unique_lock lock(mutex_);
    next_ = std::move(slice);
    Match(lock);
  }

  // The connection has written the slice before.
  void Want(HttpReply::Deliver deliver) {
    std::unique_lock lock(mutex_);
    Slice written = std::exchange(current_, {});
    deliver_ = std::move(deliver);
    Match(lock);
    written.hold = {};
    if (written.when_sent) written.when_sent(absl::OkStatus());
  }

  void Close() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    if (!next_) next_ = std::exchange(current_, {});
    Match(lock);
  }

 private:
  // Releases the lock.
  void Match(std::unique_lock<std::mutex>& lock) {
    if (!next_ || !(deliver_ || is_closed_)) return lock.unlock();
    Slice slice = *std::move(next_);
    next_.reset();
    if (is_closed_) {
      lock.unlock();
      slice.hold = {};
      if (!slice.when_sent) return;
      return background_.Post([resume = std::move(slice.when_sent)]() mutable {
        resume(absl::CancelledError("the client has gone"));
      });
    }
    std::string events = std::move(slice.events);
    const bool has_more = slice.when_sent != nullptr;
    current_ = std::move(slice);
    HttpReply::Deliver deliver = std::exchange(deliver_, nullptr);
    lock.unlock();
    deliver(std::move(events), has_more);
  }

  BackgroundPool& background_;
  std::mutex mutex_;  // Guards the members below.
  std::optional<Slice> next_;
  Slice current_;  // It is being written.
  HttpReply::Deliver deliver_;
  bool is_closed_ = false;
};

void AppendEvent(absl::string_view data, std::string& events) {
  absl::StrAppend(&events, "data: ", data, "\n\n");
}

EventStream::EventStream(Respond respond, BackgroundPool& background)
    : respond_(std::move(respond)),
      channel_(std::make_shared<Channel>(background)) {}

void EventStream::Send(std::string events, ReplyHold hold,
                       Invocation::Resume when_sent) {
  // Once the slice is put, this may be destroyed.
  const std::shared_ptr<Channel> channel = channel_;
  if (!has_begun()) {
    const std::shared_ptr<Channel> reader(
        channel.get(), [channel](Channel*) { channel->Close(); });
    std::exchange(respond_, nullptr)(HttpReply{
        .content_type = "text/event-stream",
        // The second keeps nginx from gathering the events.
        .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
        .more = [reader](HttpReply::Deliver deliver) {
          std::shared_ptr(reader)->Want(std::move(deliver));
        }});
  }
  channel->Put({std::move(events), std::move(hold), std::move(when_sent)});
}

}  // namespace inlay
