// Keeps each sequence's state between its requests, and runs those in order.
#ifndef SERVER_SEQUENCES_H_
#define SERVER_SEQUENCES_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "server/model.h"
#include "server/parameters.h"

namespace inlay {

struct SequenceLimits {
  int64_t count;
  int64_t bytes;  // Of all their state.
};

// A sequence ends when one of its requests fails or is refused, since every
// later answer would silently lack that step. Thread-safe.
class Sequences {
 public:
  // The model's name, and the version and id as the request gave them.
  using Key = std::tuple<std::string, std::string, SequenceId>;
  using State = std::vector<NamedTensor>;

  // One request. It gets exactly one of the last two calls, on any thread.
  class Step {
   public:
    virtual ~Step() = default;

    virtual const SequenceMarks& marks() const = 0;
    virtual const ModelHandle& model() const = 0;
    virtual bool cancelled() const = 0;

    // It must call Finish later, or before it returns.
    virtual void Run(State state) = 0;
    virtual void Abandon(const absl::Status& error) = 0;
  };

  explicit Sequences(SequenceLimits limits) : limits_(limits) {}

  // A sequence stays on the version that it began with. Null if it is unknown.
  ModelHandle ModelOf(const Key& key) const;

  void Add(const Key& key, Step& step);

  // Lets the next step run. An error ends the sequence, and is returned; so is
  // RESOURCE_EXHAUSTED if the state does not fit.
  absl::Status Finish(const Key& key, absl::StatusOr<State> state);

  // For a request that was refused: takes no more until the next start.
  void Close(const Key& key);

  struct Load {
    int64_t count;
    int64_t bytes;
  };
  Load load() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Sequence {
    bool has_expired() const;

    ModelHandle newest;  // Of its latest start. Null if it takes no more steps.
    std::list<Step*> waiting;
    bool busy = false;  // A step runs, or a thread is choosing the next.
    Clock::time_point idle_since;

    ModelHandle owner;  // Of the state. Null if it has none.
    State state;
  };
  using Table = std::map<Key, Sequence>;

  // These need the lock.
  absl::Status CheckArrival(Table::iterator sequence, const Key& key,
                            const Step& step) const;
  absl::Status Keep(Sequence& sequence, State state);
  void Drop(Sequence& sequence);
  void RunNext(Table::iterator place, Lock& lock);  // Releases it.

  void Sweep(const std::stop_token& stop);

  const SequenceLimits limits_;
  mutable std::mutex mutex_;  // Guards the members below.
  Table table_;
  int64_t bytes_ = 0;
  std::condition_variable_any added_;
  std::jthread sweeper_;  // Started with the first sequence, and stopped first.
};

}  // namespace inlay

#endif  // SERVER_SEQUENCES_H_
