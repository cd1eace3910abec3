// A request in progress: a cursor over segments and their commands.
#ifndef ENGINE_RUN_RUN_H_
#define ENGINE_RUN_RUN_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/exec/thread_pool.h"
#include "engine/plan/planner.h"
#include "engine/run/run_options.h"
#include "engine/run/workspace.h"

namespace inlay {

// oneTBB does not preempt, so a run does one command at a time. Between any two
// it may be set aside, resumed on another thread, or dropped.
//
// One thread uses it at a time. All its arguments must outlive it.
class Run {
 public:
  // Checks the inputs against the model's.
  static absl::StatusOr<Run> Start(Planner& planner, ThreadPool& pool,
                                   WorkspacePool::Lease workspace,
                                   absl::Span<const NamedTensor> inputs,
                                   const RunOptions& options);

  bool done() const {
    return next_command_ == command_count() &&
           segment_ + 1 == std::ssize(planner_->stages().segments);
  }

  // Runs the next command, or finds the next segment's plan. Call it on a pool
  // thread, and not after an error or once done.
  absl::Status Step();

  // The segment under way, and its plan; -1 and null before the first step.
  int segment() const { return segment_; }
  const Plan* plan() const { return plan_.get(); }

  // Once done.
  std::vector<Tensor> TakeOutputs() && { return std::move(outputs_); }

 private:
  Run(Planner& planner, ThreadPool& pool, WorkspacePool::Lease workspace,
      const RunOptions& options);

  size_t command_count() const { return plan_ ? plan_->commands.size() : 0; }

  absl::Status BindInputs(absl::Span<const NamedTensor> inputs);
  absl::Status BeginSegment();
  absl::StatusOr<Tensor*> MakeOutput(const Segment::Output& output,
                                     const Program::Output& form);
  absl::Status RunCommand();

  Planner* planner_;
  ThreadPool* pool_;
  const RunOptions* options_;
  WorkspacePool::Lease workspace_;
  std::vector<Tensor> outputs_;

  int segment_ = -1;
  std::shared_ptr<const Plan> plan_;
  size_t next_command_ = 0;
};

}  // namespace inlay

#endif  // ENGINE_RUN_RUN_H_
