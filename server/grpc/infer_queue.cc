#include "server/grpc/infer_queue.h"

#include "server/grpc/stream.h"
#include "server/grpc/unary_call.h"

namespace inlay {
namespace {

// The queue whose thread this is, if any.
thread_local const InferQueue* serving = nullptr;

// It may delete its call, and so itself, so it is copied.
void Call(InferQueue::Event event, bool ok) { event(ok); }

}  // namespace

InferQueue::~InferQueue() {
  if (thread_.joinable()) thread_.join();
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
  }
}

void InferQueue::Start() {
  AwaitUnaryCall(*this);
  AwaitStream(*this);
  thread_ = std::thread(&InferQueue::Serve, this);
}

bool InferQueue::is_this_thread() const { return serving == this; }

void InferQueue::Post(Event& event) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(&event);
  if (posted_.size() > 1) return;
  alarm_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), &rung_);
}

void InferQueue::CallPosted() {
  std::unique_lock lock(mutex_);
  const std::vector<Event*> events = std::exchange(posted_, {});
  lock.unlock();
  for (Event* event : events) Call(*event, true);
}

void InferQueue::Serve() {
  serving = this;
  void* tag = nullptr;
  for (bool ok = false; calls_ + streams_ > 0 && queue_->Next(&tag, &ok);)
    Call(*static_cast<Event*>(tag), ok);
}

}  // namespace inlay
