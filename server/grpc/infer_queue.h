// Receives inference calls, on a completion queue with a thread of its own.
#ifndef SERVER_GRPC_INFER_QUEUE_H_
#define SERVER_GRPC_INFER_QUEUE_H_

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "server/grpc/handlers.h"

namespace inlay {

// gRPC's callback interface would be shorter. But in version 1.51 its threads
// sleep for 100 ms after each idle second, and a request waits for them.
class InferQueue {
 public:
  InferQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue,
             Handlers& handlers)
      : queue_(std::move(queue)), handlers_(handlers) {}

  // Waits for its calls to end. If it was started, shut the server down first.
  ~InferQueue();

  // Call it once the server has started.
  void Start();

  // What the completion queue hands back.
  using Event = std::function<void(bool ok)>;

  // The rest is for its calls.
  grpc::ServerCompletionQueue* completions() { return queue_.get(); }
  Handlers& handlers() { return handlers_; }

  // The queue's thread runs until both counts are back at 0.
  std::atomic<int>& calls() { return calls_; }
  std::atomic<int>& streams() { return streams_; }

  bool is_this_thread() const;

  // Has the queue's thread call `event` soon. Thread-safe.
  void Post(Event& event);

 private:
  void CallPosted();
  void Serve();

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Handlers& handlers_;
  std::atomic<int> calls_ = 0;  // Awaited or in progress.
  std::atomic<int> streams_ = 0;

  std::mutex mutex_;            // Guards these two.
  std::vector<Event*> posted_;  // The alarm is set unless this is empty.
  grpc::Alarm alarm_;

  Event rung_ = [this](bool) { CallPosted(); };
  std::thread thread_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_INFER_QUEUE_H_
