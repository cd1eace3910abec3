// Bounds the requests that wait for a servable, or that one is running.
#ifndef SERVER_ADMISSION_ADMISSION_H_
#define SERVER_ADMISSION_ADMISSION_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/model/model.h"
#include "server/model/queue_policy.h"

namespace inlay {

struct QueueLimits {
  int64_t requests;  // For each model.
  int64_t bytes;     // For all models together.
};

// What one model or one client has in the queue.
struct QueueLoad {
  int64_t permits = 0;
  int64_t unanswered = 0;  // Of those, waiting or running.
  int64_t waiting = 0;
  int64_t bytes = 0;
  int64_t lone_bytes = 0;   // Of those, a request's that only fitted alone.
  int64_t reply_bytes = 0;  // Only reported: the transfer budget bounds them.
};

// Thread-safe.
class Admission {
  // A loaded version, which is never dereferenced, and a priority.
  using LevelKey = std::pair<const Model*, uint64_t>;
  struct ModelLoad {
    QueueLoad load;
    std::map<LevelKey, int64_t> waiting;  // Only of levels that have some.
  };
  using Loads = std::map<std::string, ModelLoad>;  // By the model's name.

 public:
  // One request's claim on the server, from its arrival until its reply has
  // been sent. It counts first as waiting, then as running, and then only as
  // work that Close must wait for. One thread uses it at a time.
  class Permit {
   public:
    Permit() = default;
    Permit(Permit&& other) noexcept { *this = std::move(other); }
    Permit& operator=(Permit&& other) noexcept;
    ~Permit() { Release(); }

    bool empty() const { return admission_ == nullptr; }

    // It no longer waits, but runs.
    void Begin();

    // It no longer counts as a request, so its client may send the next at
    // once.
    void Leave(int64_t reply_bytes = 0);

   private:
    friend class Admission;

    void Become(const QueueLoad& share);
    void Release();

    Admission* admission_ = nullptr;
    Loads::iterator model_;
    LevelKey level_;
    QueueLoad* client_ = nullptr;  // Until it leaves.
    QueueLoad share_;
  };

  explicit Admission(QueueLimits limits) : limits_(limits) {}

  // Waits for every permit to be destroyed.
  ~Admission();

  // Fails with RESOURCE_EXHAUSTED if the queue or the request's level is full,
  // and with UNAVAILABLE after Close, unless it was `awaited`. A request of any
  // size may have the queue to itself. `model` must last while the permit
  // waits. `client` must last until it leaves, and the lock guards it.
  absl::StatusOr<Permit> Admit(const Model& model, const QueueLevel& level,
                               QueueLoad& client, int64_t bytes,
                               bool awaited = false);

  // A permit that only makes Close wait, for a request that has come whole but
  // is still being parsed. It is empty after Close.
  Permit Await();

  // Admits no more, and waits up to `timeout` for the permits that are out.
  // Returns how many remain.
  int64_t Close(std::chrono::duration<double> timeout);
  bool closed() const;

  const QueueLimits& limits() const { return limits_; }
  // Of all the versions of a model.
  QueueLoad LoadOf(const std::string& model) const;
  // How many requests wait for this one.
  int64_t WaitingFor(const Model& model) const;

 private:
  // These need the lock.
  static absl::Status CheckLevel(const ModelLoad& model, const LevelKey& level,
                                 int64_t most);
  absl::Status CheckRoom(const QueueLoad& model, const QueueLoad& client,
                         int64_t bytes) const;
  bool Fits(const QueueLoad& model, const QueueLoad& client,
            int64_t bytes) const;
  void Count(const Permit& permit, const QueueLoad& share, int sign);

  const QueueLimits limits_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  Loads loads_ ABSL_GUARDED_BY(mutex_);  // Only of models that have permits.
  QueueLoad total_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace inlay

#endif  // SERVER_ADMISSION_ADMISSION_H_
