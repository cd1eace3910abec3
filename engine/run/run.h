// A request in progress: a cursor over segments and their commands.
#ifndef ENGINE_RUN_RUN_H_
#define ENGINE_RUN_RUN_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/plan/planner.h"
#include "engine/run/profiler.h"
#include "engine/run/run_options.h"
#include "engine/run/workspace.h"
#include "engine/system/memory_budget.h"
#include "engine/system/thread_pool.h"

namespace inlay {

// What the runs of all models share. Thread-safe.
struct RunResources {
  RunResources(int threads, int64_t memory_limit)
      : memory(memory_limit), pool(threads) {}

  MemoryBudget memory;
  WorkspacePool workspaces;
  Profilers profilers;  // By planner.
  ThreadPool pool;
};

// oneTBB does not preempt, so a run does one command at a time, and a long one
// may pause. Between any two calls of Advance it may be set aside, resumed on
// another thread, or dropped.
//
// One thread uses it at a time. All its arguments must outlive it.
class Run {
 public:
  // It has failed at once unless the inputs suit the model.
  Run(Planner& planner, RunResources& resources,
      absl::Span<const NamedTensor> inputs, const RunOptions& options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  // Whether it has finished or failed.
  bool ended() const { return phase_ == Phase::kEnded; }

  // Does the next thing: finds a segment's plan, gets its memory, runs one
  // of its commands, or follows the flow between segments. Call it on a
  // pool thread, and not once it has ended.
  void Advance();

  // The same, on a thread outside the pool. Returns false, and leaves the rest
  // to Advance, unless the plan is cached and tiny.
  bool AdvanceInline();

  // A long command pauses if the run is cancelled or late, or if this returns
  // true. It is called during Advance, on its thread.
  void set_give_way(std::function<bool()> give_way) {
    give_way_ = std::move(give_way);
  }

  // Fails if it is cancelled or late.
  absl::Status CheckWanted() const;

  // Whether it failed for want of memory that other runs hold. If so, Retry
  // takes it back to before that call.
  bool crowded_out() const { return crowded_out_; }
  void Retry();

  // The weights of the command that it has come to and not yet begun, if runs
  // can share that: a product with packed weights, or a routine that works by
  // rows. The caller may compute it instead, and must then call PassShared.
  // Otherwise null, as for a run that is cancelled or late.
  const void* shared_weights();
  // That command, as whichever it is.
  std::optional<Product> product();
  std::optional<RowCall> row_call();
  void PassShared() { PassCommand(); }
  // While it is profiled, the caller must also add its share of the time.
  bool is_profiled() const { return !profiles_.empty(); }
  void AddCommandTime(std::chrono::nanoseconds time);

  const Flow& flow() const { return workspace_->flow; }
  // The latest plan, or null before the first.
  const Plan* plan() const { return plan_.get(); }
  // A timed run numbers its plans in order of first use. Otherwise it is -1.
  int plan_number() const { return plan_number_; }

  // As in JobTimes, if its options ask for those.
  const auto& planning_time() const { return planning_time_; }

  // Once it has ended.
  absl::StatusOr<std::vector<Tensor>> TakeResult() &&;

 private:
  enum class Phase : uint8_t { kPlan, kAllocate, kCompute, kEnded };

  Frame frame() {
    return {workspace_->addresses, &resources_.pool, flow().iterations(),
            &progress_, options_.kv_cache};
  }

  absl::Status BindInputs(absl::Span<const NamedTensor> inputs);
  absl::Status BindInput(int index, const Tensor& tensor);
  absl::StatusOr<Tensor> IdsOf(const Tensor& strings);
  absl::StatusOr<Tensor> StringsOf(int index, const Tensor& ids);
  absl::Status ChargeStrings();
  absl::Status FollowFlow();
  OutputSet UnwantedOutputs() const;
  absl::Status FindPlan(bool only_cached = false);
  void JoinProfiles(bool is_first_plan);
  absl::Status ReserveMemory();
  absl::Status Allocate();
  absl::StatusOr<Tensor> MakeOutput(int index, DataType type,
                                    const Shape& shape);
  absl::Status CopyResults();
  absl::Status RunCommand(const Frame& frame);
  void PassCommand();  // Past a command.
  void Settle();       // Sets the phase from the cursor.
  void LeaveSegment();
  void Check(absl::Status status);

  Planner& planner_;
  RunResources& resources_;
  const RunOptions& options_;
  WorkspacePool::Lease workspace_;
  MemoryBudget::Block arena_;
  MemoryBudget::Charge output_charge_;
  std::vector<Tensor> outputs_;
  Dictionary strings_;
  int64_t string_bytes_ = 0;  // Of those, in `output_charge_`.

  Phase phase_ = Phase::kPlan;
  absl::Status status_;
  bool crowded_out_ = false;
  int plan_number_ = -1;
  std::map<std::string, int> plan_numbers_;  // By key.
  std::shared_ptr<const Plan> plan_;
  size_t next_command_ = 0;
  std::optional<std::chrono::steady_clock::duration> planning_time_;
  // Each with its entries for the latest plan.
  std::vector<std::pair<std::shared_ptr<Profiler>, Profiler::Entries>>
      profiles_;
  std::function<bool()> give_way_;
  Progress progress_{
      [this] { return !CheckWanted().ok() || (give_way_ && give_way_()); }};
};

}  // namespace inlay

#endif  // ENGINE_RUN_RUN_H_
