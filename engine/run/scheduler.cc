#include "engine/run/scheduler.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/run/batching.h"

namespace inlay {
namespace {

// How often a worker looks for a less served run queue. It is short beside a
// request's trip over a network, and long beside taking the lock.
constexpr std::chrono::microseconds kTimeSlice{200};

// Runs that need less than this share of the budget may pass one that waits for
// memory, since even many of them would hardly delay it.
constexpr int64_t kSmallShare = 64;

// The weight of the latest run in a run queue's typical time is one over this.
constexpr int kAveragedRuns = 8;

constexpr std::pair kLastRank = {UINT64_MAX,
                                 std::numeric_limits<double>::max()};

// Records and returns whether a plan is tiny, after a run of it.
bool JudgeTiny(const Plan& plan, std::chrono::nanoseconds taken,
               bool finished) {
  // About a trip to the pool and back.
  constexpr std::chrono::microseconds kTinyTime{25};
  constexpr int64_t kTinyBytes = 64 << 10;
  // A routine's time may depend on its operands' values.
  const auto is_unsteady = [](const Command& command) {
    const auto* call = std::get_if<CallCommand>(&command);
    return call != nullptr && !call->routine->is_steady;
  };
  // One interruption must not send it back to the pool, where it is slower.
  const bool tiny = plan.tiny().load(std::memory_order_relaxed)
                        ? taken < 4 * kTinyTime
                        : finished && taken < kTinyTime &&
                              plan.run_bytes <= kTinyBytes &&
                              std::ranges::none_of(plan.commands, is_unsteady);
  plan.tiny().store(tiny, std::memory_order_relaxed);
  return tiny;
}

// A job that is submitted as an inline one ends must not nest within it.
thread_local bool is_running_inline = false;

}  // namespace

struct Scheduler::Task {
  Task(std::shared_ptr<RunQueue> run_queue, Job& job, const RunOptions& options)
      : run_queue(std::move(run_queue)), job(job), options(options) {}

  const std::shared_ptr<RunQueue> run_queue;
  Job& job;
  const RunOptions& options;
  const Clock::time_point submitted = Clock::now();

  Rank rank;

  // Guarded by the lock. Set while it waits, for its turn or for memory.
  Tasks* list = nullptr;
  Tasks::iterator place;

  int64_t followers = 0;  // Those that waited behind it when its turn came.
  bool passes = false;    // Whether it began while its run queue was held back.
  Clock::time_point begun;
  std::optional<Clock::time_point> prepared;  // If its times are wanted.
  std::optional<Run> run;
  BatchMember member = {};

  // Last, so that destroying the task first waits for a call of it to return.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

struct Scheduler::Batch {
  std::shared_ptr<RunQueue> run_queue;
  Tasks tasks;
  bool started = false;  // If not, it is one task, which others may yet join.
  Clock::time_point charged_until;
  bool gives_way =
      false;  // Whether it has been told to, since it was last chosen.
};

struct Scheduler::RunQueue {
  explicit RunQueue(Planner& planner) : planner(planner) {}

  Planner& planner;
  Tasks waiting;
  std::list<Batch> aside;
  Clock::duration served{};  // The workers' time that it has had.
  // From Begin to End, lately. An estimate, so it is used without the lock.
  std::atomic<Clock::duration> typical_time{};
  std::atomic<bool> needs_much = false;  // Of memory, for its latest run.
  std::atomic<bool> tiny = false;        // Whether its latest run was.
};

Scheduler::Scheduler(RunResources& resources, bool batching)
    : resources_(resources), batching_(batching) {}

Scheduler::~Scheduler() {
  Lock lock(mutex_);
  idle_.wait(lock, [this] { return workers_ == 0 && inline_runs_ == 0; });
}

std::shared_ptr<Scheduler::RunQueue> Scheduler::MakeRunQueue(Planner& planner) {
  return std::make_shared<RunQueue>(planner);
}

void Scheduler::Submit(const std::shared_ptr<RunQueue>& run_queue,
                       absl::Span<const Submission> jobs) {
  Tasks tasks;
  for (const auto& [job, options] : jobs) {
    Task& task = tasks.emplace_back(run_queue, job, options);
    task.on_stop.emplace(options.stop, [this, &task] { Withdraw(task); });
  }
  Lock lock(mutex_);
  for (auto next = tasks.begin(); next != tasks.end();) {
    const auto task = next++;
    const RunOptions& options = task->options;
    if (options.stop.stop_requested()) continue;
    task->rank = {
        options.priority,
        options.turn ? *options.turn : LastTurn(*run_queue, options.priority)};
    if (jobs.size() == 1 && MayRunInline(*task))
      return RunInline(std::move(tasks), lock);
    const auto ahead = std::find_if(
        run_queue->waiting.rbegin(), run_queue->waiting.rend(),
        [&](const Task& other) { return other.rank <= task->rank; });
    Enqueue(tasks, task, run_queue->waiting, ahead.base());
  }
  if (tasks.size() < jobs.size()) Wake(run_queue);
  lock.unlock();
  while (!tasks.empty())
    End(tasks, tasks.begin(), absl::CancelledError("it was cancelled"));
}

double Scheduler::LastTurn(const RunQueue& run_queue, uint64_t priority) {
  const auto last = std::find_if(
      run_queue.waiting.rbegin(), run_queue.waiting.rend(),
      [&](const Task& task) { return task.rank.first <= priority; });
  double turn = last != run_queue.waiting.rend() ? last->rank.second : 0;
  for (const Batch& batch : run_queue.aside)
    turn = std::max(turn, batch.tasks.front().rank.second);
  return turn;
}

bool Scheduler::MayRunInline(const Task& task) const {
  const RunQueue& run_queue = *task.run_queue;
  return task.options.is_small && run_queue.tiny && !is_running_inline &&
         run_queue.waiting.empty() && run_queue.aside.empty() &&
         crowded_out_.empty() && !retrying_;
}

// If the run proves not to be tiny, the workers take it from where it is.
// Its time is not the workers', and so is not charged to its run queue.
void Scheduler::RunInline(Tasks tasks, Lock& lock) {
  Batch batch{.run_queue = tasks.front().run_queue,
              .tasks = std::move(tasks),
              .charged_until = Clock::now()};
  ++batches_;
  ++inline_runs_;
  lock.unlock();

  is_running_inline = true;
  if (BeginRun(batch.tasks)) {
    Run& run = *batch.tasks.front().run;
    while (!run.ended() && Clock::now() - batch.charged_until < kTimeSlice &&
           run.AdvanceInline()) {
    }
    batch.started = true;
    SortOut(batch);
  }
  is_running_inline = false;

  lock.lock();
  Conclude(batch);
  if (MayRetry()) AddWorker();
  if (--inline_runs_ == 0) idle_.notify_all();
}

// Sets the batch aside, unless it has ended.
void Scheduler::Conclude(Batch& batch) {
  const std::shared_ptr<RunQueue> run_queue = batch.run_queue;
  if (batch.tasks.empty()) {
    --batches_;
    memory_freed_ = true;
  } else {
    run_queue->aside.push_front(std::move(batch));
    Wake(run_queue);
  }
}

void Scheduler::Withdraw(Task& task) {
  Tasks tasks;
  {
    const Lock lock(mutex_);
    if (task.list == nullptr) return;  // Its run will notice.
    const bool held_others = task.list == &crowded_out_;
    Dequeue(task, tasks);
    if (held_others) {
      memory_freed_ = true;
      AddWorkersForWaiting();
    }
  }
  // A transport cancels a call when its deadline passes, too.
  End(tasks, tasks.begin(),
      Clock::now() >= task.options.deadline
          ? absl::DeadlineExceededError("the deadline passed in the queue")
          : absl::CancelledError("it was cancelled in the queue"));
}

void Scheduler::Enqueue(Tasks& from, Tasks::iterator task, Tasks& list,
                        Tasks::iterator before) {
  task->list = &list;
  task->place = task;
  list.splice(before, from, task);
}

void Scheduler::Dequeue(Task& task, Tasks& to) {
  Tasks& list = *std::exchange(task.list, nullptr);
  to.splice(to.end(), list, task.place);
  task.followers = std::ssize(list);
}

void Scheduler::Wake(const std::shared_ptr<RunQueue>& run_queue) {
  if (std::ranges::find(run_queues_, run_queue) == run_queues_.end()) {
    // Time in which a run queue had no work earns it nothing.
    run_queue->served = std::max(run_queue->served, virtual_time_);
    run_queues_.push_back(run_queue);
  }
  AddWorker();
}

void Scheduler::AddWorker() {
  if (workers_ == resources_.pool.threads()) return;
  ++workers_;
  resources_.pool.Enqueue([this] { Work(); });
}

void Scheduler::AddWorkersForWaiting() {
  size_t wanted = MayRetry() ? 1 : 0;
  for (const std::shared_ptr<RunQueue>& run_queue : run_queues_) {
    if (MayBegin(*run_queue)) wanted += run_queue->waiting.size();
  }
  for (; wanted > 0 && workers_ < resources_.pool.threads(); --wanted) {
    AddWorker();
  }
}

bool Scheduler::IsHeldBack(const RunQueue& run_queue) const {
  return !crowded_out_.empty() && run_queue.needs_much;
}

const Scheduler::Task* Scheduler::NextToBegin(const RunQueue& run_queue) const {
  if (retrying_) return nullptr;
  for (const Task& task : run_queue.waiting) {
    if (!IsHeldBack(run_queue) || task.options.is_small) return &task;
  }
  return nullptr;
}

void Scheduler::BeginWaiting(const Task& waiting, Tasks& to) {
  Task& task = *waiting.place;
  task.passes = IsHeldBack(*task.run_queue);
  Dequeue(task, to);
}

bool Scheduler::HasWork(const RunQueue& run_queue) const {
  return !run_queue.aside.empty() || MayBegin(run_queue);
}

std::shared_ptr<Scheduler::RunQueue> Scheduler::LeastServed() {
  std::erase_if(run_queues_, [](const std::shared_ptr<RunQueue>& run_queue) {
    return run_queue->waiting.empty() && run_queue->aside.empty();
  });
  std::shared_ptr<RunQueue> least_served;
  for (const std::shared_ptr<RunQueue>& run_queue : run_queues_) {
    if (HasWork(*run_queue) &&
        (!least_served || run_queue->served < least_served->served)) {
      least_served = run_queue;
    }
  }
  return least_served;
}

// A run that is no longer wanted is the most urgent, since advancing it frees
// its memory.
Scheduler::Rank Scheduler::RankOf(const Batch& batch) {
  Rank rank = kLastRank;
  for (const Task& task : batch.tasks) {
    const bool unwanted = task.run && !task.run->CheckWanted().ok();
    rank = std::min(rank, unwanted ? Rank() : task.rank);
  }
  return rank;
}

Scheduler::Rank Scheduler::NextRank(const RunQueue& run_queue) const {
  const Task* next = NextToBegin(run_queue);
  Rank rank = next != nullptr ? next->rank : kLastRank;
  for (const Batch& batch : run_queue.aside)
    rank = std::min(rank, RankOf(batch));
  return rank;
}

// Of equally urgent work, that which has begun goes first.
void Scheduler::TakeNext(Batch& batch) {
  RunQueue& run_queue = *batch.run_queue;
  const auto aside = std::ranges::min_element(run_queue.aside, {}, RankOf);
  const Task* next = NextToBegin(run_queue);
  if (aside != run_queue.aside.end() &&
      (next == nullptr || RankOf(*aside) <= next->rank)) {
    batch = std::move(*aside);
    run_queue.aside.erase(aside);
  } else {
    BeginWaiting(*next, batch.tasks);
    ++batches_;
  }
}

bool Scheduler::MayRetry() const {
  return !crowded_out_.empty() && !retrying_ &&
         (batches_ == 0 || memory_freed_);
}

void Scheduler::Work() {
  Lock lock(mutex_);
  while (true) {
    if (MayRetry()) {
      RetryCrowdedOut(lock);
      continue;
    }
    Batch batch{LeastServed()};
    if (!batch.run_queue) break;
    TakeNext(batch);
    virtual_time_ = std::max(virtual_time_, batch.run_queue->served);
    lock.unlock();

    batch.charged_until = Clock::now();
    if (!batch.started) Gather(batch);
    Advance(batch);

    lock.lock();
    batch.run_queue->served += Clock::now() - batch.charged_until;
    Conclude(batch);
  }
  if (--workers_ == 0) idle_.notify_all();
}

// Gives the first task that waits for memory another try, which is its last if
// no other is under way.
void Scheduler::RetryCrowdedOut(Lock& lock) {
  Tasks tasks;
  Task& task = crowded_out_.front();
  Dequeue(task, tasks);
  const bool last = batches_ == 0;
  memory_freed_ = false;
  retrying_ = true;
  lock.unlock();

  // An idle block that is larger than it needs could take the last of the room.
  if (last) resources_.memory.FreeIdleBlocks();
  task.run->Retry();
  task.run->Advance();
  const bool waits = task.run->crowded_out() && !last;
  if (waits) {
    AwaitMemory(tasks, tasks.begin(), /*first=*/true);
  } else if (task.run->ended()) {
    End(tasks, tasks.begin(), absl::OkStatus());
  } else {
    const std::shared_ptr<RunQueue> run_queue = task.run_queue;
    SetAside(run_queue, std::move(tasks), /*started=*/true);
  }

  lock.lock();
  memory_freed_ |= !waits;  // The next may fit too.
  retrying_ = false;
  AddWorkersForWaiting();
}

void Scheduler::AwaitMemory(Tasks& tasks, Tasks::iterator task, bool first) {
  Lock lock(mutex_);
  if (task->options.stop.stop_requested()) {
    lock.unlock();
    return End(tasks, task, absl::CancelledError("it was cancelled"));
  }
  task->run_queue->needs_much = true;
  Enqueue(tasks, task, crowded_out_,
          first ? crowded_out_.begin() : crowded_out_.end());
}

void Scheduler::Gather(Batch& batch) {
  batch.started = true;
  if (!batch.tasks.front().run && !BeginLast(batch.tasks)) return;
  // A long loop in one run would hold up the rest of its batch.
  if (!batching_ || batch.run_queue->planner.has_loops()) return;
  const Plan* plan = batch.tasks.front().run->plan();
  if (plan == nullptr || !IsWeightBound(*plan)) return;

  BatchGauge gauge;
  gauge.Add(*plan);
  while (!gauge.full()) {
    Tasks next;
    {
      const Lock lock(mutex_);
      const Task* waiting = NextToBegin(*batch.run_queue);
      if (waiting == nullptr) return;
      BeginWaiting(*waiting, next);
    }
    if (!BeginLast(next)) continue;
    const Plan& next_plan = *next.front().run->plan();
    if (!IsWeightBound(next_plan)) {
      return SetAside(batch.run_queue, std::move(next), /*started=*/false);
    }
    gauge.Add(next_plan);
    batch.tasks.splice(batch.tasks.end(), next);
  }
}

// In a long queue every task would begin just before its deadline and be
// stopped halfway, and none would be answered.
bool Scheduler::IsTooLate(const Task& task) const {
  const Clock::duration left = task.options.deadline - task.begun;
  const Clock::duration waited = task.begun - task.submitted;
  if (task.followers == 0 || left >= waited) return false;
  const Clock::duration typical = task.run_queue->typical_time.load();
  if (left < typical * 3 / 2) return true;
  // While the queue is not shrinking another will use the turn, so there is no
  // reason to risk it on a slow run or a slow reply.
  constexpr int kWaitPerMargin = 8;
  return left < waited / kWaitPerMargin &&
         typical * task.followers / resources_.pool.threads() > waited;
}

// Gives the last task its run. Returns false if that ended it.
bool Scheduler::BeginRun(Tasks& tasks) {
  const auto last = std::prev(tasks.end());
  Task& task = *last;
  const auto drop = [&](const absl::Status& error) {
    End(tasks, last, error);
    return false;
  };
  task.begun = Clock::now();
  if (task.begun >= task.options.deadline) {
    return drop(
        absl::DeadlineExceededError("the deadline passed in the queue"));
  }
  if (IsTooLate(task)) {
    return drop(absl::DeadlineExceededError(
        "it waited in the queue until too near its deadline to finish"));
  }

  const auto inputs = task.job.Begin();
  if (task.options.report_times) task.prepared = Clock::now();
  if (!inputs.ok()) return drop(inputs.status());
  Run& run = task.run.emplace(task.run_queue->planner, resources_, *inputs,
                              task.options);
  task.member.run = &run;
  return true;
}

// The same, and takes it as far as its first plan, but not to its arena. Also
// returns false if it must wait for memory behind those that it passed.
bool Scheduler::BeginLast(Tasks& tasks) {
  if (!BeginRun(tasks)) return false;
  Task& task = tasks.back();
  Run& run = *task.run;
  if (!run.ended()) run.Advance();
  if (const Plan* plan = run.plan()) {
    const bool needs_much =
        plan->run_bytes > resources_.memory.limit() / kSmallShare;
    if (!task.passes) task.run_queue->needs_much = needs_much;
    if (task.passes && needs_much && !run.ended()) {
      AwaitMemory(tasks, std::prev(tasks.end()), /*first=*/false);
      return false;
    }
  }
  if (!run.ended()) return true;
  End(tasks, std::prev(tasks.end()), absl::OkStatus());
  return false;
}

// Returns when no task is left in the batch, or when it should be set aside.
void Scheduler::Advance(Batch& batch) {
  absl::InlinedVector<BatchMember*, 4> members;
  batch.gives_way = false;
  for (Task& task : batch.tasks)
    task.run->set_give_way([this, &batch] { return ShouldGiveWay(batch); });
  while (!batch.tasks.empty()) {
    members.clear();
    for (Task& task : batch.tasks) members.push_back(&task.member);
    AdvanceTogether(members);
    SortOut(batch);
    if (!batch.tasks.empty() && ShouldGiveWay(batch)) return;
  }
}

// Removes the tasks that cannot go on with the rest.
void Scheduler::SortOut(Batch& batch) {
  Tasks diverged;
  for (auto next = batch.tasks.begin(); next != batch.tasks.end();) {
    const auto task = next++;
    if (task->run->crowded_out()) {
      AwaitMemory(batch.tasks, task, /*first=*/false);
    } else if (task->run->ended()) {
      End(batch.tasks, task, absl::OkStatus());
    } else if (std::exchange(task->member.diverged, false)) {
      diverged.splice(diverged.end(), batch.tasks, task);
    }
  }
  if (diverged.empty()) return;
  SetAside(batch.run_queue, std::move(diverged), /*started=*/true);
}

bool Scheduler::ShouldGiveWay(Batch& batch) {
  const Clock::time_point now = Clock::now();
  if (batch.gives_way || now - batch.charged_until < kTimeSlice)
    return batch.gives_way;
  const Lock lock(mutex_);
  RunQueue& run_queue = *batch.run_queue;
  run_queue.served += now - std::exchange(batch.charged_until, now);
  const std::shared_ptr<RunQueue> least_served = LeastServed();
  if (!least_served || least_served->served >= run_queue.served) {
    virtual_time_ = std::max(virtual_time_, run_queue.served);
    batch.gives_way = NextRank(run_queue) < RankOf(batch);
  } else {
    batch.gives_way = true;
  }
  return batch.gives_way;
}

void Scheduler::SetAside(const std::shared_ptr<RunQueue>& run_queue,
                         Tasks tasks, bool started) {
  const Lock lock(mutex_);
  run_queue->aside.push_back({run_queue, std::move(tasks), started});
  ++batches_;
  Wake(run_queue);
}

// Destroys the task, and then tells its job: of `error`, or if that is OK, of
// its run's result.
void Scheduler::End(Tasks& tasks, Tasks::iterator task,
                    const absl::Status& error) {
  absl::StatusOr<std::vector<Tensor>> result =
      error.ok() ? std::move(*task->run).TakeResult() : error;
  RunQueue& run_queue = *task->run_queue;
  const Clock::duration taken = Clock::now() - task->begun;
  const Plan* plan = task->run ? task->run->plan() : nullptr;
  if (plan != nullptr && run_queue.planner.main().stages.segments.size() == 1)
    run_queue.tiny = JudgeTiny(*plan, taken, result.ok());
  if (result.ok()) {
    const Clock::duration before = run_queue.typical_time.load();
    run_queue.typical_time.store(before + (taken - before) / kAveragedRuns);
  }
  if (task->prepared) {
    task->options.report_times(
        {.begun = task->begun,
         .prepared = *task->prepared,
         .planning = task->run ? task->run->planning_time() : std::nullopt,
         .ended = task->begun + taken});
  }
  Job& job = task->job;
  const int batch_size = task->member.batch_size;
  tasks.erase(task);
  job.End(std::move(result), batch_size);
}

}  // namespace inlay
