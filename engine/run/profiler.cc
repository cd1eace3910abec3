#include "engine/run/profiler.h"

#include <utility>

namespace inlay {

Profiler::Entries Profiler::EntriesOf(
    const void* segment, const std::string& key,
    absl::FunctionRef<SegmentReport()> describe) {
  // Clients choose the shapes. A plan that is forgotten is described again.
  constexpr size_t kMostPlans = 256;
  const std::lock_guard lock(mutex_);
  if (const auto known = plans_.find(key); known != plans_.end())
    return known->second;
  if (plans_.size() == kMostPlans) plans_.clear();
  auto entries = std::make_shared<std::vector<Entry>>();
  std::map<std::pair<std::string, std::string>, int> earlier;
  for (const CommandReport& command : describe().commands) {
    const RowKey row_key = {segment, command.node, command.kind,
                            earlier[{command.node, command.kind}]++};
    const auto [found, is_new] = row_numbers_.emplace(row_key, rows_.size());
    if (is_new) {
      rows_.push_back(
          {.segment = plan_count_, .index = static_cast<int>(entries->size())});
    }
    CommandReport& shown = rows_[found->second].command;
    if (is_new ||
        command.flops + command.bytes_copied > shown.flops + shown.bytes_copied)
      shown = command;
    entries->push_back({.row = found->second, .flops = command.flops});
  }
  ++plan_count_;
  return plans_[key] = std::move(entries);
}

void Profiler::AddTime(const Entry& entry, std::chrono::nanoseconds time) {
  const std::lock_guard lock(mutex_);
  rows_[entry.row].time += time;
}

void Profiler::CountEnd(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  rows_[entry.row].flops += static_cast<double>(entry.flops);
}

ProfileTotals Profiler::totals() const {
  const std::lock_guard lock(mutex_);
  return {.runs = runs_, .commands = rows_};
}

std::shared_ptr<const Profiler> Profilers::Start(const void* model) {
  const std::lock_guard lock(mutex_);
  const auto place = by_model_.emplace(model, std::make_shared<Profiler>());
  any_ = true;
  return {place->second.get(), [this, place](const Profiler*) {
            const std::lock_guard ending(mutex_);
            by_model_.erase(place);
            any_ = !by_model_.empty();
          }};
}

std::vector<std::shared_ptr<Profiler>> Profilers::Of(const void* model) const {
  std::vector<std::shared_ptr<Profiler>> found;
  if (!any_.load(std::memory_order_relaxed)) return found;
  const std::lock_guard lock(mutex_);
  for (auto [next, end] = by_model_.equal_range(model); next != end; ++next)
    found.push_back(next->second);
  return found;
}

}  // namespace inlay
