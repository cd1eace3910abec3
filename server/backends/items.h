// A request that is a list of *items*, such as texts or images. Each is
// prepared on the pool, and goes through jobs of its own, so the engine batches
// them with no padding, and a long list holds the memory of only a few.
#ifndef SERVER_BACKENDS_ITEMS_H_
#define SERVER_BACKENDS_ITEMS_H_
#include <cstddef>
#include <deque>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "engine/session.h"
#include "server/backends/job_options.h"
#include "server/backends/turns.h"
#include "server/model/servable.h"

namespace inlay {

// What one servable's requests share.
struct ItemQueue {
  const Session& session;  // Of each item's first job.
  const char* noun;        // For an item, in errors.
  const char* preparing;   // What Prepare does, in traces.
  size_t most_jobs;        // That one request has in the queue.
  int output = 0;          // The only one that is read, of any session.
  // Whether a request is one item, whose outputs lose their first axis.
  bool is_single = false;
  Turns turns = {};
};

// Its first job reads it, and starts the others. Each job takes one item after
// another, and the last to finish deletes the request.
class ItemRequest {
 public:
  ItemRequest(Invocation& call, ItemQueue& queue) : call_(call), queue_(queue) {
    options_.turn = turn_;
    later_options_.turn = turn_;
    options_.wants_output = later_options_.wants_output = [this](int output) {
      return output == queue_.output;
    };
  }
  virtual ~ItemRequest() = default;

  void Start() { Submit(jobs_.emplace_back(*this, 0), queue_.session); }

 protected:
  Invocation& call() const { return call_; }

  // From Read, if its bytes were a poor guess at its work.
  void SetWork(double work);

  // Names the item in an error that is its own fault.
  absl::Status AtItem(size_t item, const absl::Status& error) const;

 private:
  // Comes first. Returns how many items there are, and at least one.
  virtual absl::StatusOr<size_t> Read(absl::Span<const NamedTensor> inputs) = 0;

  // These two are called before and after each of an item's jobs, and for
  // several items at once. The first gives the job's inputs. The second gives
  // the session of the item's next job, or null.
  virtual absl::StatusOr<std::vector<NamedTensor>> Prepare(size_t item) = 0;
  virtual absl::StatusOr<const Session*> Take(
      size_t item, const std::vector<Tensor>& outputs) = 0;

  // Comes last, unless there has been an error.
  virtual absl::StatusOr<Invocation::Outputs> Finish() = 0;

  struct ItemJob final : Job {
    ItemJob(ItemRequest& request, size_t item) : request(request), item(item) {}

    absl::StatusOr<absl::Span<const NamedTensor>> Begin() override;
    void End(absl::StatusOr<std::vector<Tensor>> outputs,
             int batch_size) override;

    ItemRequest& request;
    size_t item;
    std::vector<NamedTensor> inputs;
  };

  void Submit(ItemJob& job, const Session& session) {
    session.Submit(job,
                   &session == &queue_.session ? options_ : later_options_);
  }
  absl::Status Begin();
  void Ended(ItemJob& job, absl::StatusOr<const Session*> next, int batch_size);
  void Answer();

  Invocation& call_;
  ItemQueue& queue_;
  std::deque<ItemJob> jobs_;  // Only the first job adds to it.

  // The first job sets these before any other starts.
  size_t items_ = 0;
  double work_ = static_cast<double>(call_.bytes());
  double turn_ = queue_.turns.Take(work_);
  RunOptions options_ = OptionsFor(call_, {.preparing = queue_.preparing});
  // For an item's later jobs, by when it has been prepared.
  RunOptions later_options_ = OptionsFor(call_, {.preparing = nullptr});

  std::mutex mutex_;
  size_t next_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t running_ ABSL_GUARDED_BY(mutex_) = 1;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  int batch_size_ ABSL_GUARDED_BY(mutex_) = 1;
};

// The elements of an input that has one string for each item. Triton's clients
// give it a second axis.
absl::StatusOr<std::vector<absl::string_view>> ItemsOf(const Tensor& strings,
                                                       int64_t most);

}  // namespace inlay

#endif  // SERVER_BACKENDS_ITEMS_H_
