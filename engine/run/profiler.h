// Adds up the time of each command of a model, over any number of runs.
#ifndef ENGINE_RUN_PROFILER_H_
#define ENGINE_RUN_PROFILER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "engine/plan/report.h"

namespace inlay {

struct CommandTotal {
  // Its place in the first plan that had it, as Session::Explain numbers them.
  int segment = 0;
  int index = 0;
  CommandReport command;  // In the plan where it has the most work.
  std::chrono::nanoseconds time{};
  double flops = 0;
};

struct ProfileTotals {
  int64_t runs = 0;
  std::vector<CommandTotal> commands;  // In order of first use.
};

// Plans for different shapes share a row for each command that has the same
// node and kind, so the rows are bounded by the graph. Thread-safe.
class Profiler {
 public:
  struct Entry {
    size_t row;
    int64_t flops;
  };
  using Entries = std::shared_ptr<const std::vector<Entry>>;

  // One for each command of the plan that has this key. `segment` tells the
  // model's segments apart.
  Entries EntriesOf(const void* segment, const std::string& key,
                    absl::FunctionRef<SegmentReport()> describe);

  void CountRun() { ++runs_; }
  // A command that pauses takes several slices of time, and ends once.
  void AddTime(const Entry& entry, std::chrono::nanoseconds time);
  void CountEnd(const Entry& entry);

  ProfileTotals totals() const;

 private:
  // A segment, a node, a kind, and how many such commands came before it.
  using RowKey = std::tuple<const void*, std::string, std::string, int>;

  std::atomic<int64_t> runs_ = 0;
  mutable std::mutex mutex_;
  std::vector<CommandTotal> rows_ ABSL_GUARDED_BY(mutex_);
  std::map<RowKey, size_t> row_numbers_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Entries> plans_ ABSL_GUARDED_BY(mutex_);
  int plan_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

// The profilers that are at work, by model. Thread-safe.
class Profilers {
 public:
  // It gets the model's runs until the last copy of the result has gone.
  std::shared_ptr<const Profiler> Start(const void* model);

  // While there are none, it takes no lock.
  std::vector<std::shared_ptr<Profiler>> Of(const void* model) const;

 private:
  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  std::multimap<const void*, std::shared_ptr<Profiler>> by_model_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // ENGINE_RUN_PROFILER_H_
