#include "engine/run/workspace.h"

#include <utility>

namespace inlay {

WorkspacePool::Lease WorkspacePool::Take() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<Workspace>());
  Lease lease(idle_.back().release(), {this});
  idle_.pop_back();
  return lease;
}

void WorkspacePool::GiveBack::operator()(Workspace* workspace) const {
  std::unique_ptr<Workspace> owned(workspace);
  const std::lock_guard lock(pool->mutex_);
  if (pool->idle_.size() < pool->most_idle_)
    pool->idle_.push_back(std::move(owned));
}

}  // namespace inlay
