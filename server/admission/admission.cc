#include "server/admission/admission.h"

#include "engine/tensor/status.h"

namespace inlay {
namespace {

// A model or a client may hold this many times what it leaves free. However
// busy it is, there is then room for the others.
constexpr int64_t kHeldPerFree = 8;

// A request that had the queue to itself can overfill it. Every model may hold
// this share of it besides.
constexpr int64_t kAssuredShare = 64;

}  // namespace

Admission::Permit& Admission::Permit::operator=(Permit&& other) noexcept {
  Release();
  admission_ = std::exchange(other.admission_, nullptr);
  model_ = other.model_;
  level_ = other.level_;
  client_ = other.client_;
  share_ = other.share_;
  return *this;
}

void Admission::Permit::Begin() {
  Become({.permits = 1,
          .unanswered = 1,
          .bytes = share_.bytes,
          .lone_bytes = share_.lone_bytes});
}

void Admission::Permit::Leave(int64_t reply_bytes) {
  Become({.permits = 1, .reply_bytes = reply_bytes});
  client_ = nullptr;
}

void Admission::Permit::Release() {
  if (admission_ != nullptr) Become({});
}

void Admission::Permit::Become(const QueueLoad& share) {
  const std::lock_guard lock(admission_->mutex_);
  admission_->Count(*this, share, 1);
  admission_->Count(*this, std::exchange(share_, share), -1);
}

Admission::~Admission() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [this] { return total_.permits == 0; });
}

absl::StatusOr<Admission::Permit> Admission::Admit(const Model& model,
                                                   const QueueLevel& level,
                                                   QueueLoad& client,
                                                   int64_t bytes,
                                                   bool awaited) {
  Permit permit;
  permit.level_ = {&model, level.priority};
  const std::lock_guard lock(mutex_);
  const auto found = loads_.find(model.name);
  const bool is_busy = found != loads_.end();
  if (is_busy)
    INLAY_RETURN_IF_ERROR(
        CheckLevel(found->second, permit.level_, level.max_waiting));
  if (closed_ && !awaited)
    return absl::UnavailableError("the server is stopping");
  INLAY_RETURN_IF_ERROR(
      CheckRoom(is_busy ? found->second.load : QueueLoad(), client, bytes));
  permit.admission_ = this;
  permit.model_ = loads_.try_emplace(found, model.name);
  permit.share_ = {.permits = 1, .unanswered = 1, .waiting = 1, .bytes = bytes};
  if (total_.unanswered == 0 && !Fits({}, client, bytes))
    permit.share_.lone_bytes = bytes;
  permit.client_ = &client;
  Count(permit, permit.share_, 1);
  return permit;
}

Admission::Permit Admission::Await() {
  Permit permit;
  const std::lock_guard lock(mutex_);
  if (closed_) return permit;
  permit.admission_ = this;
  permit.model_ = loads_.try_emplace("").first;
  permit.share_ = {.permits = 1};
  Count(permit, permit.share_, 1);
  return permit;
}

int64_t Admission::Close(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  closed_ = true;
  emptied_.wait_for(lock, timeout, [this] { return total_.permits == 0; });
  return total_.permits;
}

bool Admission::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

QueueLoad Admission::LoadOf(const std::string& model) const {
  const std::lock_guard lock(mutex_);
  const auto found = loads_.find(model);
  return found != loads_.end() ? found->second.load : QueueLoad();
}

int64_t Admission::WaitingFor(const Model& model) const {
  const std::lock_guard lock(mutex_);
  const auto found = loads_.find(model.name);
  if (found == loads_.end()) return 0;
  int64_t total = 0;
  for (const auto& [level, count] : found->second.waiting) {
    if (level.first == &model) total += count;
  }
  return total;
}

absl::Status Admission::CheckLevel(const ModelLoad& model,
                                   const LevelKey& level, int64_t most) {
  const auto found = model.waiting.find(level);
  if (most == 0 || found == model.waiting.end() || found->second < most)
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the queue is full: the model has ", found->second,
                   " requests waiting (max_queue_size)"));
}

absl::Status Admission::CheckRoom(const QueueLoad& model,
                                  const QueueLoad& client,
                                  int64_t bytes) const {
  // However many clients are busy, the last places are for those that are not.
  const int64_t reserved = client.unanswered >= kHeldPerFree
                               ? limits_.requests / (kHeldPerFree + 1)
                               : 0;
  if (model.unanswered >= limits_.requests - reserved) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: the model has ", model.unanswered,
                     " requests already (--queue-requests)"));
  }
  if (total_.unanswered == 0 || Fits(model, client, bytes))
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the queue is full: it holds ", total_.bytes, " bytes of ", limits_.bytes,
      ", and the request has ", bytes, " (--queue-size)"));
}

bool Admission::Fits(const QueueLoad& model, const QueueLoad& client,
                     int64_t bytes) const {
  const int64_t free = limits_.bytes - total_.bytes - bytes;
  return model.bytes - model.lone_bytes + bytes <=
             limits_.bytes / kAssuredShare ||
         (model.bytes + client.bytes + bytes) / kHeldPerFree <= free;
}

void Admission::Count(const Permit& permit, const QueueLoad& share, int sign) {
  const auto model = permit.model_;
  for (QueueLoad* load : {&model->second.load, &total_, permit.client_}) {
    if (load == nullptr) continue;
    load->permits += sign * share.permits;
    load->unanswered += sign * share.unanswered;
    load->waiting += sign * share.waiting;
    load->bytes += sign * share.bytes;
    load->lone_bytes += sign * share.lone_bytes;
    load->reply_bytes += sign * share.reply_bytes;
  }
  if (share.waiting > 0) {
    auto& waiting = model->second.waiting;
    if ((waiting[permit.level_] += sign) == 0) waiting.erase(permit.level_);
  }
  if (model->second.load.permits == 0) loads_.erase(model);
  if (total_.permits == 0) emptied_.notify_all();
}

}  // namespace inlay
