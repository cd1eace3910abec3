// Decides which jobs run, where, and in whose company.
#ifndef ENGINE_RUN_SCHEDULER_H_
#define ENGINE_RUN_SCHEDULER_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/run/job.h"
#include "engine/run/run.h"

namespace inlay {

// Up to one *worker* for each pool thread takes batches of jobs through their
// commands. Threads that are not workers help with the others' commands, so a
// lone job has every core, and under load each batch has one.
//
// Each model has a *run queue*, in order of priority, turn and arrival. Run
// queues with work get equal shares of the workers' time. Between commands, and
// within long ones, a worker sets its batch aside if another run queue has had
// less, or if its own has more urgent work.
//
// A tiny job takes less time than waking a worker does. If nothing of its model
// is waiting, it may run *inline*: on the thread that submits it.
//
// A job that finds too little memory free tries again as others end. Meanwhile
// only small runs begin.
//
// Thread-safe.
class Scheduler {
 public:
  struct RunQueue;

  Scheduler(RunResources& resources, bool batching);

  // Waits for every job to end.
  ~Scheduler();

  // `planner` must outlive the run queue's jobs.
  static std::shared_ptr<RunQueue> MakeRunQueue(Planner& planner);

  // Returns within microseconds. Each job's options must last until it ends.
  // They wake one worker, which can then take them as one batch.
  void Submit(const std::shared_ptr<RunQueue>& run_queue,
              absl::Span<const Submission> jobs);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  // A priority and a turn. The lowest is the most urgent.
  using Rank = std::pair<uint64_t, double>;

  struct Task;
  // Tasks move from list to list by splicing, so they never move in memory.
  using Tasks = std::list<Task>;
  struct Batch;

  // These need the lock.
  void Wake(const std::shared_ptr<RunQueue>& run_queue);
  void AddWorker();
  void AddWorkersForWaiting();
  bool IsHeldBack(const RunQueue& run_queue) const;
  const Task* NextToBegin(const RunQueue& run_queue) const;  // Or null.
  bool MayBegin(const RunQueue& run_queue) const {
    return NextToBegin(run_queue) != nullptr;
  }
  void BeginWaiting(const Task& waiting, Tasks& to);
  bool HasWork(const RunQueue& run_queue) const;
  std::shared_ptr<RunQueue> LeastServed();
  static Rank RankOf(const Batch& batch);
  Rank NextRank(const RunQueue& run_queue) const;
  static double LastTurn(const RunQueue& run_queue, uint64_t priority);
  void TakeNext(Batch& batch);
  bool MayRunInline(const Task& task) const;
  void RunInline(Tasks tasks, Lock& lock);  // Releases it for a time.
  void Conclude(Batch& batch);
  bool MayRetry() const;
  void RetryCrowdedOut(Lock& lock);  // Releases it for a time.
  static void Enqueue(Tasks& from, Tasks::iterator task, Tasks& list,
                      Tasks::iterator before);
  static void Dequeue(Task& task, Tasks& to);

  // These need it not to be held.
  void Work();
  void Withdraw(Task& task);
  void AwaitMemory(Tasks& tasks, Tasks::iterator task, bool first);
  void Gather(Batch& batch);
  bool IsTooLate(const Task& task) const;
  bool BeginRun(Tasks& tasks);
  bool BeginLast(Tasks& tasks);
  void Advance(Batch& batch);
  void SortOut(Batch& batch);
  bool ShouldGiveWay(Batch& batch);
  void SetAside(const std::shared_ptr<RunQueue>& run_queue, Tasks tasks,
                bool started);
  static void End(Tasks& tasks, Tasks::iterator task,
                  const absl::Status& error);

  RunResources& resources_;
  const bool batching_;

  std::mutex mutex_;  // Guards the members below, and every run queue.
  std::condition_variable idle_;
  std::vector<std::shared_ptr<RunQueue>>
      run_queues_;                  // At least those with jobs.
  Clock::duration virtual_time_{};  // `served` of the queue last chosen.
  int workers_ = 0;
  int inline_runs_ = 0;
  int batches_ = 0;  // Being run, or set aside.
  Tasks crowded_out_;
  bool memory_freed_ = false;  // Since the first of those last tried.
  bool retrying_ = false;
};

}  // namespace inlay

#endif  // ENGINE_RUN_SCHEDULER_H_
