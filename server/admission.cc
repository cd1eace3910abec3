#include "server/admission.h"

#include "engine/tensor/status.h"

namespace inlay {
namespace {

// A model may hold this many times the bytes that it leaves free. However busy
// it is, there is then room for the others.
constexpr int64_t kHeldPerFree = 8;

// Replies grow after they are admitted, so those that are not being read can
// overfill the queue. Every model may hold this share of it regardless.
constexpr int64_t kAssuredShare = 64;

}  // namespace

Admission::Ticket& Admission::Ticket::operator=(Ticket&& other) noexcept {
  Release();
  admission_ = std::exchange(other.admission_, nullptr);
  model_ = other.model_;
  share_ = other.share_;
  return *this;
}

void Admission::Ticket::Begin() {
  Become({.tickets = 1, .unanswered = 1, .bytes = share_.bytes});
}

void Admission::Ticket::Answer(int64_t reply_bytes) {
  Become({.tickets = 1, .bytes = reply_bytes});
}

void Admission::Ticket::Release() {
  if (admission_ != nullptr) Become({});
}

void Admission::Ticket::Become(const QueueLoad& share) {
  const std::lock_guard lock(admission_->mutex_);
  admission_->Count(model_, share, 1);
  admission_->Count(model_, std::exchange(share_, share), -1);
}

Admission::~Admission() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [this] { return total_.tickets == 0; });
}

absl::StatusOr<Admission::Ticket> Admission::Admit(const std::string& model,
                                                   int64_t bytes) {
  Ticket ticket;
  const std::lock_guard lock(mutex_);
  if (closed_) return absl::UnavailableError("the server is stopping");
  const auto found = loads_.find(model);
  INLAY_RETURN_IF_ERROR(
      CheckRoom(found != loads_.end() ? found->second : QueueLoad(), bytes));
  ticket.admission_ = this;
  ticket.model_ = loads_.try_emplace(found, model);
  ticket.share_ = {.tickets = 1, .unanswered = 1, .waiting = 1, .bytes = bytes};
  Count(ticket.model_, ticket.share_, 1);
  return ticket;
}

int64_t Admission::Close(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  closed_ = true;
  emptied_.wait_for(lock, timeout, [this] { return total_.tickets == 0; });
  return total_.tickets;
}

bool Admission::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

QueueLoad Admission::LoadOf(const std::string& model) const {
  const std::lock_guard lock(mutex_);
  const auto found = loads_.find(model);
  return found != loads_.end() ? found->second : QueueLoad();
}

absl::Status Admission::CheckRoom(const QueueLoad& model, int64_t bytes) const {
  if (model.unanswered >= limits_.requests) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: the model has ", model.unanswered,
                     " requests already (--queue-requests)"));
  }
  // A client can have its reply a moment before that ticket is destroyed.
  const bool alone = total_.unanswered == 0 && total_.tickets <= 1;
  const int64_t free = limits_.bytes - total_.bytes - bytes;
  if (alone || model.bytes + bytes <= limits_.bytes / kAssuredShare ||
      (model.bytes + bytes) / kHeldPerFree <= free) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "the queue is full: it holds ", total_.bytes, " bytes of ", limits_.bytes,
      ", and the request has ", bytes, " (--queue-size)"));
}

void Admission::Count(Loads::iterator model, const QueueLoad& share, int sign) {
  for (QueueLoad* load : {&model->second, &total_}) {
    load->tickets += sign * share.tickets;
    load->unanswered += sign * share.unanswered;
    load->waiting += sign * share.waiting;
    load->bytes += sign * share.bytes;
  }
  if (model->second.tickets == 0) loads_.erase(model);
  if (total_.tickets == 0) emptied_.notify_all();
}

}  // namespace inlay
