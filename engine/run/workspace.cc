#include "engine/run/workspace.h"

namespace inlay {

WorkspacePool::Lease WorkspacePool::Take() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<Workspace>());
  Lease lease(idle_.back().release(), {this});
  idle_.pop_back();
  return lease;
}

void WorkspacePool::GiveBack::operator()(Workspace* workspace) const {
  workspace->flow.Clear();
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.emplace_back(workspace);
}

}  // namespace inlay
