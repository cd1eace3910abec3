#include "server/backends/items.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"

namespace inlay {

void ItemRequest::SetWork(double work) {
  queue_.turns.Withdraw(turn_);
  work_ = work;
  options_.turn = later_options_.turn = turn_ = queue_.turns.Take(work);
}

absl::Status ItemRequest::AtItem(size_t item, const absl::Status& error) const {
  if (!absl::IsInvalidArgument(error) && !absl::IsInternal(error)) return error;
  return Annotate(error, absl::StrCat(queue_.noun, " ", item));
}

absl::StatusOr<absl::Span<const NamedTensor>> ItemRequest::ItemJob::Begin() {
  if (request.items_ == 0) INLAY_RETURN_IF_ERROR(request.Begin());
  INLAY_ASSIGN_OR_RETURN(inputs, request.Prepare(item));
  return inputs;
}

void ItemRequest::ItemJob::End(absl::StatusOr<std::vector<Tensor>> outputs,
                               int batch_size) {
  inputs.clear();
  absl::StatusOr<const Session*> next = outputs.ok()
                                            ? request.Take(item, *outputs)
                                            : NameMemoryFlag(outputs.status());
  outputs = std::vector<Tensor>();  // The session may not outlive the call.
  request.Ended(*this, std::move(next), batch_size);
}

absl::Status ItemRequest::Begin() {
  INLAY_ASSIGN_OR_RETURN(const auto inputs, call_.Begin());
  INLAY_ASSIGN_OR_RETURN(items_, Read(inputs));
  if (queue_.is_single && items_ > 1) {
    return Invalid("the outputs in its config have room for one ", queue_.noun,
                   ", but it got ", std::exchange(items_, 0));
  }
  const size_t jobs = std::min(queue_.most_jobs, items_);
  {
    const std::lock_guard lock(mutex_);
    next_ = running_ = jobs;
  }
  for (size_t i = 1; i < jobs; ++i)
    Submit(jobs_.emplace_back(*this, i), queue_.session);
  return absl::OkStatus();
}

void ItemRequest::Ended(ItemJob& job, absl::StatusOr<const Session*> next,
                        int batch_size) {
  if (next.ok() && *next == nullptr)
    queue_.turns.Advance(work_ / static_cast<double>(items_));
  std::unique_lock lock(mutex_);
  status_.Update(items_ > 0 ? AtItem(job.item, next.status()) : next.status());
  batch_size_ = std::max(batch_size_, batch_size);
  if (status_.ok() && *next == nullptr && next_ < items_) {
    job.item = next_++;
    next = &queue_.session;
  }
  if (status_.ok() && *next != nullptr) {
    lock.unlock();
    return Submit(job, **next);
  }
  if (--running_ > 0) return;
  lock.unlock();
  Answer();
}

// No job is left, so this needs no lock.
void ItemRequest::Answer() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Invocation& call = call_;
  const int batch_size = batch_size_;
  if (!status_.ok()) queue_.turns.Withdraw(turn_);
  absl::StatusOr<Invocation::Outputs> outputs =
      status_.ok() ? Finish() : status_;
  if (queue_.is_single && outputs.ok()) {
    for (Tensor& output : *outputs) {
      const Shape& shape = output.shape();
      if (shape.size() > 1)
        output = output.Reshaped(Shape(shape.begin() + 1, shape.end()));
    }
  }
  delete this;
  call.End(std::move(outputs), batch_size);
}

absl::StatusOr<std::vector<absl::string_view>> ItemsOf(const Tensor& strings,
                                                       int64_t most) {
  const Shape& shape = strings.shape();
  if (shape != Shape{strings.size()} && shape != Shape{strings.size(), 1})
    return Invalid("expected shape [N] or [N, 1], got ", ShapeString(shape));
  if (strings.size() < 1 || strings.size() > most)
    return Invalid("expected from 1 to ", most, " elements, got ",
                   strings.size());
  return strings.strings();
}

}  // namespace inlay
